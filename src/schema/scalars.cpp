#include "scalars.h"

#include <algorithm>
#include <string_view>

namespace attn_run::schema {
namespace {

using enum Phase;

// With these, every number is finite, every whole one fits 64 bits, and no model can write digits forever.
constexpr uint32_t max_whole_digits = 18;
constexpr uint32_t max_decimals = 20;
constexpr uint32_t max_exponent_digits = 2;

bool within(uint8_t byte, uint8_t low, uint8_t high) { return low <= byte && byte <= high; }
bool is_digit(uint8_t byte) { return within(byte, '0', '9'); }
Phase only_if(bool allowed, Phase next) { return allowed ? next : refused; }

Phase start_character(uint8_t byte) {
  switch (byte) {
    case '"': return done;
    case '\\': return escape;
    case 0xE0: return after_e0;
    case 0xED: return after_ed;
    case 0xF0: return after_f0;
    case 0xF4: return after_f4;
    default: break;
  }
  if (byte < 0x80) return only_if(byte >= ' ', text);
  if (byte < 0xE0) return only_if(byte >= 0xC2, tail_1);
  return byte < 0xF0 ? tail_2 : only_if(byte < 0xF4, tail_3);
}

bool advance_string(const Shape& shape, Cursor& cursor, uint8_t byte) {
  // An extra key has one spelling, so that a repeat shows in its bytes.
  if (shape.kind == Shape::Kind::extra_key && cursor.phase == escape && (byte == 'u' || byte == '/'))
    return false;
  if (cursor.phase == text) {
    if (byte == '"' ? cursor.position < shape.least : cursor.position >= shape.most) return false;
    if (byte != '"') ++cursor.position;
  }
  cursor.phase = next_in_string(cursor.phase, byte);
  return cursor.phase != refused;
}

// The lengths that an integer with these first digits may have.
std::pair<size_t, size_t> integer_lengths(const Shape& shape, const Cursor& cursor) {
  return {shape.lowest.size() + (cursor.versus_lowest < 0),
          shape.highest.size() - (cursor.versus_highest > 0)};
}

bool advance_integer(const Shape& shape, Cursor& cursor, uint8_t byte) {
  if (shape.negative && cursor.phase == start) {
    cursor.phase = minus;
    return byte == '-';
  }
  if (!is_digit(byte) || (cursor.position == 0 && byte == '0')) return false;
  const auto compare = [&](int8_t& versus, const std::string& bound) {
    if (versus != 0 || cursor.position >= bound.size()) return;
    versus = static_cast<int8_t>(std::clamp(byte - bound[cursor.position], -1, 1));
  };
  compare(cursor.versus_lowest, shape.lowest);
  compare(cursor.versus_highest, shape.highest);
  cursor.phase = digits;
  const auto [shortest, longest] = integer_lengths(shape, cursor);
  return std::max<size_t>(shortest, ++cursor.position) <= longest;
}

Phase next_in_number(const Cursor& cursor, uint8_t byte) {
  const Phase phase = cursor.phase;
  if (is_digit(byte)) {
    switch (phase) {
      case start:
      case minus: return byte == '0' ? zero : digits;
      case digits: return only_if(cursor.position < max_whole_digits, digits);
      case point:
      case decimals: return only_if(cursor.position < max_decimals, decimals);
      case zero: return refused;
      default: return only_if(cursor.position < max_exponent_digits, exponent_digits);
    }
  }
  if (byte == '.') return only_if(phase == zero || phase == digits, point);
  if (byte == 'e' || byte == 'E')
    return only_if(phase == zero || phase == digits || phase == decimals, exponent);
  if (phase == exponent) return only_if(byte == '-' || byte == '+', exponent_sign);
  return only_if(phase == start && byte == '-', minus);
}

}  // namespace

Phase next_in_string(Phase phase, uint8_t byte) {
  const auto letter = static_cast<uint8_t>(byte | 0x20);  // in lower case, if it is one
  const bool hex = is_digit(byte) || within(letter, 'a', 'f');
  switch (phase) {
    case start: return only_if(byte == '"', text);
    case text: return start_character(byte);
    case escape:
      return byte == 'u' ? hex_4
                         : only_if(std::string_view("\"\\/bfnrt").find(byte) != std::string_view::npos, text);
    case hex_4: return only_if(hex, letter == 'd' ? hex_3_after_d : hex_3);
    case hex_3: return only_if(hex, hex_2);
    case hex_3_after_d: return only_if(hex && letter <= 'b', letter <= '7' ? hex_2 : high_2);
    case hex_2: return only_if(hex, hex_1);
    case hex_1: return only_if(hex, text);
    case high_2: return only_if(hex, high_1);
    case high_1: return only_if(hex, low_backslash);
    case low_backslash: return only_if(byte == '\\', low_u);
    case low_u: return only_if(byte == 'u', low_4);
    case low_4: return only_if(letter == 'd', low_3);
    case low_3: return only_if(within(letter, 'c', 'f'), hex_2);
    case tail_3: return only_if(within(byte, 0x80, 0xBF), tail_2);
    case tail_2: return only_if(within(byte, 0x80, 0xBF), tail_1);
    case tail_1: return only_if(within(byte, 0x80, 0xBF), text);
    case after_e0: return only_if(within(byte, 0xA0, 0xBF), tail_1);
    case after_ed: return only_if(within(byte, 0x80, 0x9F), tail_1);
    case after_f0: return only_if(within(byte, 0x90, 0xBF), tail_2);
    case after_f4: return only_if(within(byte, 0x80, 0x8F), tail_2);
    default: return refused;
  }
}

bool advance(const Shape& shape, Cursor& cursor, uint8_t byte) {
  if (cursor.phase == done) return false;
  switch (shape.kind) {
    case Shape::Kind::literal:
      if (static_cast<uint8_t>(shape.text[cursor.position]) != byte) return false;
      if (++cursor.position == shape.text.size()) cursor.phase = done;
      return true;
    case Shape::Kind::string:
    case Shape::Kind::extra_key: return advance_string(shape, cursor, byte);
    case Shape::Kind::integer: return advance_integer(shape, cursor, byte);
    case Shape::Kind::number:
      cursor.phase = next_in_number(cursor, byte);
      cursor.position = is_digit(byte) ? cursor.position + 1 : 0;
      return cursor.phase != refused;
    case Shape::Kind::array:
    case Shape::Kind::object:
      cursor.phase = opened;
      return shape.kind == Shape::Kind::array ? byte == '[' : byte == '{';
  }
  return false;
}

bool is_whole(const Shape& shape, const Cursor& cursor) {
  if (shape.kind == Shape::Kind::integer) return cursor.position >= integer_lengths(shape, cursor).first;
  const Phase phase = cursor.phase;
  return phase == done || phase == zero || phase == digits || phase == decimals || phase == exponent_digits;
}

}  // namespace attn_run::schema
