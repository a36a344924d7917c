// Bounds on numbers and multipleOf, in exact decimal arithmetic.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

namespace attn_run::schema {

// It holds every 64-bit integer and every double exactly, with room between neighbouring doubles. So an
// exclusive bound is the inclusive one just beside it.
using Bound = long double;

inline constexpr Bound endless = std::numeric_limits<Bound>::infinity();
inline Bound just_above(Bound bound) { return std::nextafter(bound, endless); }
inline Bound just_below(Bound bound) { return std::nextafter(bound, -endless); }

struct Interval {
  Bound low = -endless;
  Bound high = endless;

  bool empty() const { return low > high; }
  bool contains(Bound value) const { return low <= value && value <= high; }
  Interval operator&(Interval other) const { return {std::max(low, other.low), std::min(high, other.high)}; }
  bool operator==(const Interval&) const = default;
};

// A number in units of 10^-18.
__extension__ using Fixed = __int128;

inline constexpr uint32_t fixed_decimals = 18;
inline constexpr Fixed fixed_one = 1'000'000'000'000'000'000;

// The number as a schema spelt it: 0.1 is a tenth. Nothing, if it is too large or has too many decimals.
std::optional<Fixed> exactly(Bound number);

struct NumberLimits {
  Interval value;
  bool integers = true;
  bool fractions = true;
  std::vector<Fixed> multiple_of;
  std::vector<Fixed> no_multiple_of;

  bool operator==(const NumberLimits&) const = default;
};

// The numbers of one sign within some limits. All else here is about their magnitudes.
struct NumberRange {
  bool negative = false;
  bool has_point = false;
  // Whether a negative or a positive exponent leaves every one of them within the limits.
  bool may_shrink = false;
  bool may_grow = false;
  Fixed low = 0;
  Fixed high = 0;
  Fixed step = 1;
  std::vector<Fixed> avoided;  // steps

  // How many lie from `first` to `last`, counting no further than `enough`.
  uint64_t count(Fixed first, Fixed last, uint64_t enough) const;
  bool has_any(Fixed first, Fixed last) const { return count(first, last, 1) > 0; }
};

// The value of a JSON number.
double number_in(std::string_view text);

// One for each sign that has a number. Each number still meets the limits once it is rounded to a double.
std::vector<NumberRange> number_ranges(const NumberLimits& limits);

}  // namespace attn_run::schema
