// Strings, numbers and literals, a byte at a time. A byte is taken only if the value can still be finished.
#pragma once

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
  Phase phase = Phase::start;
  int8_t versus_lowest = 0;  // how an integer's digits compare with as many of the bound's
  int8_t versus_highest = 0;
};

// What follows `byte` inside a string: `done` after the closing quote, or `refused`.
Phase next_in_string(Phase phase, uint8_t byte);

// Of a container, it takes only the opening bracket.
bool advance(const Shape& shape, Cursor& cursor, uint8_t byte);

bool is_whole(const Shape& shape, const Cursor& cursor);

}  // namespace attn_run::schema
