#include "regex.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "attn_run/base/error.h"

namespace attn_run::schema {
namespace {

constexpr size_t max_pattern_size = 100'000;
constexpr size_t max_group_depth = 100;
constexpr size_t max_class_ranges = 2'000'000;  // over all classes; \w alone has hundreds

Regex one_of(CharacterClass characters) {
  return {.kind = Regex::Kind::character, .characters = std::move(characters)};
}

Regex behind(CharacterClass characters, bool negated) {
  return {.kind = Regex::Kind::behind, .characters = std::move(characters), .negated = negated};
}

Regex ahead(Regex part, bool negated) {
  Regex look = {.kind = Regex::Kind::ahead, .negated = negated};
  look.parts.push_back(std::move(part));
  return look;
}

// \b, or \B if `negated`.
Regex word_boundary(bool negated) {
  Regex choice = {.kind = Regex::Kind::choice};
  for (const bool after_word : {false, true}) {
    choice.parts.push_back({.kind = Regex::Kind::sequence,
                            .parts = {behind(CharacterClass::word(), !after_word),
                                      ahead(one_of(CharacterClass::word()), after_word != negated)}});
  }
  return choice;
}

// Recursive descent, with a function for each level of precedence.
class RegexParser {
 public:
  explicit RegexParser(std::string_view pattern) : text_(code_points(pattern)) {}

  Regex parse() {
    read_flags();
    Regex regex = read_choice(0);
    if (eat(U")")) refuse("this ) closes no group");
    return regex;
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const { fail("at character {}, {}", at_, cause); }

  bool at_end() const { return at_ == text_.size(); }
  bool sees(std::u32string_view text) const {
    return std::u32string_view(text_).substr(at_).starts_with(text);
  }

  bool eat(std::u32string_view text) {
    if (!sees(text)) return false;
    at_ += text.size();
    return true;
  }

  char32_t next(std::string_view wanted) {
    if (at_end()) refuse(fmt::format("it ends where {} should follow", wanted));
    return text_[at_++];
  }

  void read_flags() {
    while (true) {
      const bool both = eat(U"(?is)") || eat(U"(?si)");
      const bool any_case = both || eat(U"(?i)");
      const bool dot_is_all = both || eat(U"(?s)");
      if (!any_case && !dot_is_all) return;
      any_case_ |= any_case;
      dot_is_all_ |= dot_is_all;
    }
  }

  Regex read_choice(size_t depth) {
    if (depth > max_group_depth)
      refuse(fmt::format("groups nest deeper than the limit of {}", max_group_depth));
    Regex choice = {.kind = Regex::Kind::choice};
    do {
      Regex sequence = {.kind = Regex::Kind::sequence};
      while (!at_end() && !sees(U"|") && !sees(U")")) sequence.parts.push_back(read_repeat(depth));
      choice.parts.push_back(sequence.parts.size() == 1 ? std::move(sequence.parts[0]) : std::move(sequence));
    } while (eat(U"|"));
    return choice.parts.size() == 1 ? std::move(choice.parts[0]) : std::move(choice);
  }

  Regex read_repeat(size_t depth) {
    if (read_counts()) refuse("there is nothing to repeat. To match this character, put \\ before it");
    Regex atom = read_atom(depth);
    const auto counts = read_counts();
    if (!counts) return atom;
    if (eat(U"+")) refuse("possessive quantifiers are not supported");
    eat(U"?");  // lazy or greedy, the same texts match
    Regex repeat = {.kind = Regex::Kind::repeat, .least = counts->first, .most = counts->second};
    repeat.parts.push_back(std::move(atom));
    return repeat;
  }

  std::optional<std::pair<uint32_t, uint32_t>> read_counts() {
    if (eat(U"*")) return std::pair(0u, unbounded);
    if (eat(U"+")) return std::pair(1u, unbounded);
    if (eat(U"?")) return std::pair(0u, 1u);
    const size_t start = at_;
    if (!eat(U"{")) return std::nullopt;
    const std::optional<uint32_t> least = read_digits(10, 9);
    const bool has_comma = eat(U",");
    const std::optional<uint32_t> most = has_comma ? read_digits(10, 9) : least;
    if (!(least || has_comma) || !eat(U"}")) {
      at_ = start;  // an ordinary brace
      return std::nullopt;
    }
    if (!least) refuse("JavaScript and Python read {,n} differently. Write {0,n}");
    if (*least > most.value_or(unbounded)) refuse("the least count is above the greatest");
    return std::pair(*least, most.value_or(unbounded));
  }

  std::optional<uint32_t> read_digits(uint32_t base, size_t most) {
    std::optional<uint32_t> value;
    for (; most > 0 && !at_end(); --most, ++at_) {
      const char32_t code = text_[at_];
      const size_t digit = std::min(std::u32string_view(U"0123456789abcdef").find(code),
                                    std::u32string_view(U"0123456789ABCDEF").find(code));
      if (digit >= base) break;
      value = value.value_or(0) * base + static_cast<uint32_t>(digit);
    }
    return value;
  }

  Regex read_atom(size_t depth) {
    if (eat(U"(")) return read_group(depth);
    if (eat(U"[")) return one_of(read_class());
    if (eat(U".")) return one_of(dot_is_all_ ? CharacterClass::everything() : CharacterClass::dot());
    if (eat(U"^") || eat(U"\\A")) return behind(CharacterClass::everything(), true);
    if (eat(U"$") || eat(U"\\Z") || eat(U"\\z")) return {.kind = Regex::Kind::end};
    if (const bool negated = eat(U"\\B"); negated || eat(U"\\b")) {
      count_ranges(CharacterClass::word(), 4);
      return word_boundary(negated);
    }
    if (std::optional<CharacterClass> named = read_named_class()) return one_of(std::move(*named));
    const char32_t code = read_character();
    return one_of(written(code, code));
  }

  Regex read_group(size_t depth) {
    const bool negated = sees(U"?!") || sees(U"?<!");
    const bool looks_ahead = eat(U"?=") || eat(U"?!");
    const bool looks_behind = !looks_ahead && (eat(U"?<=") || eat(U"?<!"));
    if (!looks_ahead && !looks_behind) skip_group_name();
    Regex inner = read_choice(depth + 1);
    if (!eat(U")")) refuse("it ends where ) should follow");
    if (looks_ahead) return ahead(std::move(inner), negated);
    if (!looks_behind) return inner;
    if (inner.kind != Regex::Kind::character) refuse("a lookbehind is supported only for one character");
    return behind(std::move(inner.characters), negated);
  }

  void skip_group_name() {
    if (eat(U"?<") || eat(U"?P<")) {
      while (!eat(U">")) next(">");
    } else if (!eat(U"?:") && eat(U"?")) {
      refuse("this kind of group is not supported. The flags (?i) and (?s) go at the very start");
    }
  }

  CharacterClass read_class() {
    const bool negated = eat(U"^");
    if (sees(U"]")) refuse("JavaScript and Python read a ] that opens a class differently. Write \\]");
    std::vector<CharacterSet::Range> javascript;
    std::vector<CharacterSet::Range> python;
    while (!eat(U"]")) {
      const CharacterClass part = read_class_part();
      javascript.insert(javascript.end(), part.javascript.ranges().begin(), part.javascript.ranges().end());
      python.insert(python.end(), part.python.ranges().begin(), part.python.ranges().end());
    }
    const CharacterClass all = {CharacterSet(std::move(javascript)), CharacterSet(std::move(python))};
    return negated ? ~all : all;
  }

  CharacterClass read_class_part() {
    if (at_end()) refuse("it ends where ] should follow");
    if (sees(U"[:") && at_ + 2 < text_.size() && text_[at_ + 2] >= 'a' && text_[at_ + 2] <= 'x')
      refuse("POSIX classes such as [:alpha:] are not supported. Write [A-Za-z] or \\p{L}");
    if (std::optional<CharacterClass> named = read_named_class()) return std::move(*named);
    const char32_t first = read_character();
    const size_t dash = at_;
    if (!eat(U"-") || sees(U"]") || read_named_class()) {
      at_ = dash;
      return written(first, first);
    }
    const char32_t last = read_character();
    if (first > last) refuse("this range runs backwards");
    return written(first, last);
  }

  CharacterClass written(char32_t first, char32_t last) const {
    CharacterClass range = CharacterClass::between(first, last);
    if (any_case_) range.javascript = range.python = range.python.with_both_cases();
    return range;
  }

  // \d, \w, \s and \p{...}, or in capitals their opposites.
  std::optional<CharacterClass> read_named_class() {
    const size_t letter = at_ + 1;
    std::optional<CharacterClass> named;
    if (eat(U"\\d") || eat(U"\\D")) {
      named = CharacterClass::digit();
    } else if (eat(U"\\w") || eat(U"\\W")) {
      named = CharacterClass::word();
    } else if (eat(U"\\s") || eat(U"\\S")) {
      named = CharacterClass::space();
    } else if (eat(U"\\p{") || eat(U"\\P{")) {
      std::string name;
      while (!eat(U"}")) name += static_cast<char>(std::min(next("}"), U'~'));
      named = CharacterClass::category(name);
      if (!named) refuse("\\p is supported only for general categories, such as \\p{L} or \\p{Lu}");
    } else {
      return std::nullopt;
    }
    count_ranges(*named, 1);
    return text_[letter] < 'a' ? ~*named : *named;
  }

  void count_ranges(const CharacterClass& characters, size_t copies) {
    if ((ranges_ += copies * characters.python.ranges().size()) > max_class_ranges)
      refuse("it has too many classes such as \\w. Use a count, as in \\w{20}");
  }

  char32_t read_character() {
    if (!eat(U"\\")) return next("a character");
    const char32_t code = next("an escaped character");
    if (const size_t index = std::u32string_view(U"btnvfr").find(code); index < 6)
      return static_cast<char32_t>('\b' + index);
    if (code == '0') return read_digits(8, 2).value_or(0);
    if (code == 'x') return read_hex(2);
    if (code == 'u') return read_unicode_escape();
    if (code == 'k' || (code >= '1' && code <= '9')) refuse("backreferences are not supported");
    if ((code | 0x20) >= 'a' && (code | 0x20) <= 'z')
      refuse(fmt::format("\\{} is not supported", static_cast<char>(code)));
    return code;
  }

  char32_t read_hex(size_t digits) {
    const size_t end = at_ + digits;
    const std::optional<uint32_t> code = read_digits(16, digits);
    if (at_ != end) refuse(fmt::format("this escape needs {} hexadecimal digits", digits));
    return *code;
  }

  char32_t read_unicode_escape() {
    if (eat(U"{")) {
      const std::optional<uint32_t> code = read_digits(16, 6);
      if (!code || *code > last_code_point || !eat(U"}"))
        refuse("\\u{...} needs a code point, in hexadecimal");
      return *code;
    }
    const char32_t high = read_hex(4);
    const size_t between = at_;
    if (high >> 10 == 0xD800 >> 10 && eat(U"\\u")) {
      const char32_t low = read_hex(4);
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF);
    }
    at_ = between;
    return high;
  }

  const std::u32string text_;
  size_t at_ = 0;
  size_t ranges_ = 0;
  bool any_case_ = false;
  bool dot_is_all_ = false;
};

}  // namespace

Regex parse_regex(std::string_view pattern) {
  if (pattern.size() > max_pattern_size)
    fail("it is longer than the limit of {} bytes", with_commas(max_pattern_size));
  return RegexParser(pattern).parse();
}

}  // namespace attn_run::schema
