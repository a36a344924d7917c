// Sets of Unicode code points, as patterns name them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace attn_run::schema {

inline constexpr char32_t last_code_point = 0x10FFFF;

// Validators disagree at the edges: \d is ASCII in JavaScript and any digit in Python. So a constraint has
// two readings: what `all` of them accept, and what `any` of them might. We write only the first, and where a
// constraint must fail, as under "not", only what lies outside the second.
enum class Reading { all, any };

inline Reading opposite(Reading reading) { return reading == Reading::all ? Reading::any : Reading::all; }

class CharacterSet {
 public:
  struct Range {
    char32_t first;
    char32_t last;

    auto operator<=>(const Range&) const = default;
  };

  CharacterSet() = default;
  explicit CharacterSet(std::vector<Range> ranges);  // in any order

  const std::vector<Range>& ranges() const { return ranges_; }
  bool contains(char32_t code) const;

  CharacterSet operator~() const;
  CharacterSet operator|(const CharacterSet& other) const;
  CharacterSet with_both_cases() const;

 private:
  std::vector<Range> ranges_;  // sorted, with gaps between them
};

// One class, as each kind of regex engine sees it.
struct CharacterClass {
  CharacterSet javascript;
  CharacterSet python;

  static CharacterClass between(char32_t first, char32_t last);
  static CharacterClass everything() { return between(0, last_code_point); }
  static CharacterClass dot();
  static const CharacterClass& digit();
  static const CharacterClass& word();
  static const CharacterClass& space();
  // A general category, such as "L" or "Nd".
  static std::optional<CharacterClass> category(std::string_view name);

  CharacterClass operator~() const { return {~javascript, ~python}; }
  CharacterSet read(Reading reading) const;
};

// A stray byte counts as U+FFFD.
std::u32string code_points(std::string_view text);

}  // namespace attn_run::schema
