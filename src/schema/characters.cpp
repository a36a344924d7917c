#include "characters.h"

#include <utf8proc.h>

#include <algorithm>
#include <initializer_list>
#include <map>

namespace attn_run::schema {
namespace {

using CodeRanges = std::vector<CharacterSet::Range>;

// The characters of each general category. No letter or digit lies past the fourth plane.
const std::map<std::string_view, CodeRanges>& categories() {
  static const auto table = [] {
    constexpr char32_t end = 0x40000;
    const auto name_of = [](char32_t code) { return utf8proc_category_string(static_cast<int32_t>(code)); };
    std::map<std::string_view, CodeRanges> found;
    for (char32_t first = 0, code = 1; code <= end; ++code) {
      if (code < end && name_of(code) == name_of(first)) continue;
      found[name_of(first)].push_back({first, code - 1});
      first = code;
    }
    return found;
  }();
  return table;
}

CharacterSet in_categories(std::initializer_list<std::string_view> prefixes) {
  CodeRanges all;
  for (const auto& [name, ranges] : categories()) {
    for (const std::string_view prefix : prefixes) {
      if (name.starts_with(prefix)) all.insert(all.end(), ranges.begin(), ranges.end());
    }
  }
  return CharacterSet(std::move(all));
}

}  // namespace

CharacterSet::CharacterSet(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const Range range : ranges) {
    if (ranges_.empty() || range.first > ranges_.back().last + 1) ranges_.push_back(range);
    ranges_.back().last = std::max(ranges_.back().last, range.last);
  }
}

bool CharacterSet::contains(char32_t code) const {
  const auto range = std::ranges::lower_bound(ranges_, code, {}, &Range::last);
  return range != ranges_.end() && range->first <= code;
}

CharacterSet CharacterSet::operator~() const {
  CharacterSet gaps;
  char32_t next = 0;
  for (const Range range : ranges_) {
    if (range.first > next) gaps.ranges_.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= last_code_point) gaps.ranges_.push_back({next, last_code_point});
  return gaps;
}

CharacterSet CharacterSet::operator|(const CharacterSet& other) const {
  CodeRanges both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharacterSet(std::move(both));
}

CharacterSet CharacterSet::with_both_cases() const {
  constexpr char32_t last_cased = 0x586;  // Latin, Greek, Cyrillic and Armenian
  CodeRanges all = ranges_;
  for (const Range range : ranges_) {
    for (char32_t code = range.first; code <= std::min(range.last, last_cased); ++code) {
      const auto letter = static_cast<int32_t>(code);
      const int32_t lower = utf8proc_tolower(letter);
      const int32_t upper = utf8proc_toupper(letter);
      if (utf8proc_toupper(lower) != upper || utf8proc_tolower(upper) != lower) continue;
      for (const int32_t other : {lower, upper})
        all.push_back({static_cast<char32_t>(other), static_cast<char32_t>(other)});
    }
  }
  return CharacterSet(std::move(all));
}

CharacterClass CharacterClass::between(char32_t first, char32_t last) {
  const CharacterSet set(CodeRanges{{first, last}});
  return {set, set};
}

CharacterClass CharacterClass::dot() {
  return {~CharacterSet({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}), ~between('\n', '\n').python};
}

// What is unassigned here ("Cn") may be a digit or a letter to a newer validator.
const CharacterClass& CharacterClass::digit() {
  static const CharacterClass digits = {between('0', '9').javascript, in_categories({"Nd", "Cn"})};
  return digits;
}

const CharacterClass& CharacterClass::word() {
  static const CharacterClass words = {CharacterSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}),
                                       in_categories({"L", "M", "N", "Pc", "Cn"})};
  return words;
}

const CharacterClass& CharacterClass::space() {
  static const CharacterSet shared({{'\t', '\r'},
                                    {' ', ' '},
                                    {0xA0, 0xA0},
                                    {0x1680, 0x1680},
                                    {0x2000, 0x200A},
                                    {0x2028, 0x2029},
                                    {0x202F, 0x202F},
                                    {0x205F, 0x205F},
                                    {0x3000, 0x3000}});
  static const CharacterClass spaces = {shared | between(0xFEFF, 0xFEFF).javascript,
                                        shared | CharacterSet(CodeRanges{{0x1C, 0x1F}, {0x85, 0x85}})};
  return spaces;
}

std::optional<CharacterClass> CharacterClass::category(std::string_view name) {
  const CharacterSet known = in_categories({name});
  if (name.empty() || known.ranges().empty()) return std::nullopt;
  return CharacterClass{known, known | in_categories({"Cn"})};
}

CharacterSet CharacterClass::read(Reading reading) const {
  return reading == Reading::any ? javascript | python : ~(~javascript | ~python);
}

std::u32string code_points(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()),
                                       static_cast<utf8proc_ssize_t>(text.size()), &code);
    codes += size > 0 ? static_cast<char32_t>(code) : U'\uFFFD';
    text.remove_prefix(size > 0 ? static_cast<size_t>(size) : 1);
  }
  return codes;
}

}  // namespace attn_run::schema
