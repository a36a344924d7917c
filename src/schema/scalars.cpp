#include "scalars.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>

#include "attn_run/base/hash.h"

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

bool advance_free_string(const Shape& shape, Cursor& cursor, uint8_t byte, bool one_spelling) {
  if (one_spelling && cursor.phase == escape && (byte == 'u' || byte == '/')) return false;
  if (cursor.phase == text) {
    if (byte == '"' ? cursor.position < shape.least : cursor.position >= shape.most) return false;
    if (byte != '"') ++cursor.position;
  }
  cursor.phase = next_in_string(cursor.phase, byte);
  return cursor.phase != refused;
}

bool end_character(const Language& language, Cursor& cursor, char32_t code) {
  cursor = {cursor.shape, cursor.position + 1, language.next(cursor.state, code), text};
  return language.can_finish(cursor.state, cursor.position);
}

// The characters that JSON must escape, each with its bytes.
const std::vector<std::pair<char32_t, std::string>>& needed_escapes() {
  static const auto escapes = [] {
    std::vector<std::pair<char32_t, std::string>> all;
    for (char code = 0; code <= '\\'; ++code) {
      const std::string quoted = Json(std::string(1, code)).dump();
      if (quoted.size() > 3) all.emplace_back(code, quoted.substr(1, quoted.size() - 2));
    }
    return all;
  }();
  return escapes;
}

bool advance_escape(const Language& language, Cursor& cursor, uint8_t byte) {
  cursor.phase = escape;
  cursor.partial = cursor.partial << 8 | byte;
  for (const auto& [code, spelling] : needed_escapes()) {
    Fixed begun = 0;
    for (size_t size = 1; size <= spelling.size(); ++size) {
      begun = begun << 8 | spelling[size - 1];
      if (begun != cursor.partial || !language.can_take(cursor.state, cursor.position, {code, code}))
        continue;
      return size < spelling.size() || end_character(language, cursor, code);
    }
  }
  return false;
}

// The first bytes of a UTF-8 character leave a range of code points.
bool advance_utf8(const Language& language, Cursor& cursor, uint8_t byte) {
  const Phase phase = next_in_string(cursor.phase, byte);
  if (phase == refused) return false;
  const unsigned tails = phase == text                                               ? 0
                         : phase == tail_1                                           ? 1
                         : phase == tail_2 || phase == after_e0 || phase == after_ed ? 2
                                                                                     : 3;
  const auto bits = static_cast<char32_t>(cursor.phase == text ? byte & (0x3F >> tails)
                                                               : cursor.partial << 6 | (byte & 0x3F));
  if (tails == 0) return end_character(language, cursor, bits);
  cursor.phase = phase;
  cursor.partial = bits;
  const char32_t first = phase == after_e0 ? 0x800 : phase == after_f0 ? 0x10000 : bits << 6 * tails;
  const char32_t last = phase == after_ed   ? 0xD7FF
                        : phase == after_f4 ? last_code_point
                                            : ((bits + 1) << 6 * tails) - 1;
  return language.can_take(cursor.state, cursor.position, {first, last});
}

bool advance_in_language(const Shape& shape, Cursor& cursor, uint8_t byte) {
  const Language& language = *shape.language;
  const bool quoted = shape.kind == Shape::Kind::string;
  if (cursor.phase == start) {
    cursor.phase = text;
    if (quoted) return byte == '"';
  }
  if (cursor.phase == escape) return advance_escape(language, cursor, byte);
  if (cursor.phase != text || byte >= 0x80) return advance_utf8(language, cursor, byte);
  if (!quoted || (byte != '"' && byte != '\\'))
    return (!quoted || byte >= ' ') && end_character(language, cursor, byte);
  if (byte == '\\') return advance_escape(language, cursor, byte);
  cursor.phase = done;
  return language.can_end(cursor.state, cursor.position);
}

Phase next_in_number(const Cursor& cursor, uint8_t byte, bool in_range) {
  const Phase phase = cursor.phase;
  if (is_digit(byte)) {
    switch (phase) {
      case start:
      case minus: return byte == '0' ? zero : digits;
      case digits: return only_if(in_range || cursor.position < max_whole_digits, digits);
      case point:
      case decimals: return only_if(cursor.position < (in_range ? fixed_decimals : max_decimals), decimals);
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

bool advance_number(const Shape& shape, Cursor& cursor, uint8_t byte) {
  cursor.phase = next_in_number(cursor, byte, shape.range != nullptr);
  cursor.position = is_digit(byte) ? cursor.position + 1 : 0;
  return cursor.phase != refused;
}

// More digits before the point turn 12 into 12, 120 to 129, 1200 to 1299 and so on. Tests each such span
// until one passes.
template <class Test>
bool any_longer_span(const NumberRange& range, Fixed first, Test test) {
  for (Fixed width = fixed_one; first <= range.high; first *= 10, width *= 10) {
    if (test(first, first + width - 1)) return true;
  }
  return false;
}

Fixed place_of_decimal(uint32_t position) {
  auto place = static_cast<uint64_t>(fixed_one);
  for (; position > 0; --position) place /= 10;
  return place;
}

bool advance_in_range(const Shape& shape, Cursor& cursor, uint8_t byte) {
  const NumberRange& range = *shape.range;
  const Phase before = cursor.phase;
  if ((before == start && range.negative != (byte == '-')) || !advance_number(shape, cursor, byte))
    return false;
  Fixed& size = cursor.partial;
  switch (cursor.phase) {
    case minus: return true;
    case point: return range.has_point && range.has_any(size, size + fixed_one - 1);
    case zero: return range.has_any(0, fixed_one - 1);
    case digits:
      size = size * 10 + (byte - '0') * fixed_one;
      return any_longer_span(range, size,
                             [&](Fixed first, Fixed last) { return range.has_any(first, last); });
    case decimals: {
      const Fixed place = place_of_decimal(cursor.position);
      size += (byte - '0') * place;
      return range.has_any(size, size + place - 1);
    }
    // Only a number that is within the limits takes an exponent. Else "85" could start a number below 1.
    case exponent: return (range.may_shrink || range.may_grow) && range.has_any(size, size);
    default: return before != exponent || (byte == '-' ? range.may_shrink : range.may_grow);
  }
}

// Far from the bounds and with no multipleOf, the digits so far do not matter. That lets states repeat.
Fixed digits_that_matter(const NumberRange& range, const Cursor& cursor) {
  if (!range.avoided.empty() || range.step != (range.has_point ? 1 : fixed_one)) return cursor.partial;
  const auto is_inside = [&](Fixed first, Fixed last) {
    return range.low <= first && last < range.high + range.step;
  };
  if (cursor.phase == decimals) {
    return is_inside(cursor.partial, cursor.partial + place_of_decimal(cursor.position) - 1) ? -1
                                                                                             : cursor.partial;
  }
  if (cursor.phase != digits) return cursor.partial;
  Fixed inside = 1;  // a bit for each length
  const bool meets_bound = any_longer_span(range, cursor.partial, [&](Fixed first, Fixed last) {
    inside = 2 * inside + is_inside(first, last);
    return !is_inside(first, last) && last >= range.low;
  });
  return meets_bound ? cursor.partial : -inside;
}

// The first literal that begins as the text does and goes on with a byte above `byte`.
auto literal_after(const Shape& shape, const Cursor& cursor, int byte) {
  const auto first = shape.literals.begin() + cursor.state;
  const std::string_view begun = std::string_view(*first).substr(0, cursor.position);
  const auto found = std::partition_point(first, shape.literals.end(), [&](const std::string& literal) {
    return literal.starts_with(begun) &&
           (literal.size() == begun.size() || static_cast<uint8_t>(literal[begun.size()]) <= byte);
  });
  return found != shape.literals.end() && found->starts_with(begun) ? found : shape.literals.end();
}

bool advance_literal(const Shape& shape, Cursor& cursor, uint8_t byte) {
  const std::string* literal = &shape.literals[cursor.state];
  const auto goes_on = [&] {
    return cursor.position < literal->size() && static_cast<uint8_t>((*literal)[cursor.position]) == byte;
  };
  if (!goes_on()) {
    const auto found =
        shape.literals.size() > 1 ? literal_after(shape, cursor, byte - 1) : shape.literals.end();
    if (found == shape.literals.end()) return false;
    literal = &*found;
    if (!goes_on()) return false;
    cursor.state = static_cast<uint32_t>(found - shape.literals.begin());
  }
  ++cursor.position;
  return true;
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

bool advance(const Shape& shape, Cursor& cursor, uint8_t byte, bool one_spelling) {
  if (cursor.phase == done) return false;
  switch (shape.kind) {
    case Shape::Kind::literals: return advance_literal(shape, cursor, byte);
    case Shape::Kind::string:
    case Shape::Kind::text:
      return shape.language ? advance_in_language(shape, cursor, byte)
                            : advance_free_string(shape, cursor, byte, one_spelling);
    case Shape::Kind::number:
      return shape.range ? advance_in_range(shape, cursor, byte) : advance_number(shape, cursor, byte);
    case Shape::Kind::array:
    case Shape::Kind::object:
      cursor.phase = opened;
      return shape.kind == Shape::Kind::array ? byte == '[' : byte == '{';
  }
  return false;
}

bool is_whole(const Shape& shape, const Cursor& cursor) {
  const Phase phase = cursor.phase;
  switch (shape.kind) {
    case Shape::Kind::literals: return shape.literals[cursor.state].size() == cursor.position;
    case Shape::Kind::text:
      return (phase == start || phase == text) && shape.language->can_end(cursor.state, cursor.position);
    case Shape::Kind::number:
      return (phase == zero || phase == digits || phase == decimals || phase == exponent_digits) &&
             (!shape.range || shape.range->has_any(cursor.partial, cursor.partial));
    default: return phase == done;
  }
}

void add_likely_bytes(const Shape& shape, const Cursor& cursor, ByteSet& bytes) {
  const auto add = [&](std::string_view some) {
    for (const char byte : some) bytes.set(static_cast<uint8_t>(byte));
  };
  if (shape.kind == Shape::Kind::literals) {
    for (auto literal = literal_after(shape, cursor, -1); literal != shape.literals.end();) {
      const auto byte = static_cast<uint8_t>((*literal)[cursor.position]);
      bytes.set(byte);
      literal = literal_after(shape, cursor, byte);
    }
  } else if (shape.kind == Shape::Kind::number) {
    add("+-.0123456789Ee");
  } else if (cursor.phase == start && shape.kind != Shape::Kind::text) {
    add("\"[{");
  } else if (cursor.phase != done) {
    bytes.set();
  }
}

uint64_t scalar_signature(const Shape& shape, const Cursor& cursor, uint32_t reach) {
  const Fixed partial = shape.range ? digits_that_matter(*shape.range, cursor) : cursor.partial;
  std::array<uint64_t, 5> words = {static_cast<uint64_t>(cursor.phase), static_cast<uint64_t>(partial),
                                   static_cast<uint64_t>(partial >> 64), cursor.position, cursor.state};
  if (shape.language) {
    words[3] = shape.language->signature(cursor.state, cursor.position, reach);
  } else if (shape.kind == Shape::Kind::string) {
    words[3] = count_signature(shape, cursor.position, reach);
  }
  return hash_bytes(std::as_bytes(std::span(words)), static_cast<uint64_t>(shape.kind));
}

}  // namespace attn_run::schema
