// Strings, numbers and literals, a byte at a time. A byte is taken only if the value can still be finished.
#pragma once

#include <algorithm>
#include <bitset>
#include <cstdint>

#include "grammar.h"

namespace attn_run::schema {

enum class Phase : uint8_t {
  start,
  done,  // whole, and nothing can be added

  // Strings
  text,  // between characters
  escape,
  hex_4,  // the digits of \uXXXX that are left
  hex_3,
  hex_3_after_d,
  hex_2,
  hex_1,
  high_2,  // a high surrogate, which a low one must follow
  high_1,
  low_backslash,
  low_u,
  low_4,
  low_3,
  tail_3,  // the bytes of a UTF-8 character that are left
  tail_2,
  tail_1,
  after_e0,
  after_ed,
  after_f0,
  after_f4,

  // Numbers
  minus,
  zero,
  digits,
  point,
  decimals,
  exponent,
  exponent_sign,
  exponent_digits,

  // Arrays and objects
  opened,
  colon,  // comes next
  member,

  refused
};

// How far the text has come in one shape.
struct Cursor {
  ShapeId shape = 0;
  uint32_t position = 0;  // bytes of a literal, code points, digits, or members begun
  // The first of the literals that begin as the text does, an automaton's state, or a count of properties.
  uint32_t state = 0;
  Phase phase = Phase::start;
  // The magnitude of a number so far, or the bits or bytes of a character that is begun.
  Fixed partial = 0;
};

using ByteSet = std::bitset<256>;

// What follows `byte` inside a string: `done` after the closing quote, or `refused`.
Phase next_in_string(Phase phase, uint8_t byte);

// Of a container, it takes only the opening bracket. With `one_spelling`, a string takes only the escapes
// that it needs, so that equal strings have equal bytes. A string with a pattern always does.
bool advance(const Shape& shape, Cursor& cursor, uint8_t byte, bool one_spelling);

bool is_whole(const Shape& shape, const Cursor& cursor);

// Adds at least the bytes that advance() would take.
void add_likely_bytes(const Shape& shape, const Cursor& cursor, ByteSet& bytes);

// Of a count of characters or items, only a bound that is within reach matters.
inline uint64_t count_signature(const Shape& shape, uint32_t count, uint32_t reach) {
  return uint64_t{std::min(shape.least - std::min(count, shape.least), reach + 2)} << 32 |
         std::min(shape.most - count, reach + 2);
}

// Equal for two cursors in one shape that take the same texts of up to `reach` characters.
uint64_t scalar_signature(const Shape& shape, const Cursor& cursor, uint32_t reach);

}  // namespace attn_run::schema
