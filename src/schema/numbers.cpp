#include "numbers.h"

#include <spdlog/fmt/fmt.h>

#include <charconv>
#include <string>
#include <utility>

namespace attn_run::schema {
namespace {

constexpr Bound largest_fixed = 1e19L;
constexpr Fixed beyond_fixed = 10 * fixed_one * fixed_one;

// The Fixed at or below `size`, which is not negative, and whether they are equal.
std::pair<Fixed, bool> round_down(Bound size) {
  if (size >= largest_fixed) return {beyond_fixed, false};
  if (size == std::floor(size)) return {static_cast<uint64_t>(size) * fixed_one, true};
  // The shortest digits that give this double, as in "0.25" or "2.5e-07".
  const std::string text = fmt::format("{}", static_cast<double>(size));
  const size_t end = std::min(text.find('e'), text.size());
  int shift = static_cast<int>(fixed_decimals) + (end < text.size() ? std::stoi(text.substr(end + 1)) : 0);
  Fixed digits = 0;
  for (size_t at = 0; at < end; ++at) {
    if (text[at] == '.') shift -= static_cast<int>(end - at - 1);
    if (text[at] != '.') digits = digits * 10 + (text[at] - '0');
  }
  const bool exact = shift >= 0;
  for (; shift < 0; ++shift) digits /= 10;
  for (; shift > 0; --shift) digits *= 10;
  return {digits, exact};
}

Fixed common_multiple(Fixed a, Fixed b) {
  Fixed divisor = a;
  for (Fixed rest = b; rest != 0;) divisor = std::exchange(rest, divisor % rest);
  return a / divisor > beyond_fixed / b ? beyond_fixed : a / divisor * b;
}

// The doubles within `value`. Rounding is monotonic, so a text between their digits rounds to one of them.
Interval doubles_within(Interval value) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  value = value & Interval{-std::numeric_limits<double>::max(), std::numeric_limits<double>::max()};
  if (value.empty()) return value;
  const auto low = static_cast<double>(value.low);
  const auto high = static_cast<double>(value.high);
  return {low < value.low ? std::nextafter(low, infinity) : low,
          high > value.high ? std::nextafter(high, -infinity) : high};
}

// A double keeps 15 digits. With more, a multiple could be read back as none.
Fixed largest_multiple(Fixed step) {
  Fixed place = fixed_one;
  while (step % place != 0) place /= 10;
  return place * 1'000'000'000'000'000 - 1;
}

}  // namespace

std::optional<Fixed> exactly(Bound number) {
  const auto [size, exact] = round_down(std::abs(number));
  return exact ? std::optional(number < 0 ? -size : size) : std::nullopt;
}

double number_in(std::string_view text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

uint64_t NumberRange::count(Fixed first, Fixed last, uint64_t enough) const {
  uint64_t found = 0;
  first = std::max(first, low);
  last = std::min(last, high);
  if (first > last) return 0;
  for (Fixed size = (first + step - 1) / step * step; size <= last && found < enough; size += step)
    found += std::ranges::none_of(avoided, [&](Fixed other) { return size % other == 0; });
  return found;
}

std::vector<NumberRange> number_ranges(const NumberLimits& limits) {
  NumberRange range = {.has_point = limits.fractions, .avoided = limits.no_multiple_of};
  if (!limits.integers) range.avoided.push_back(fixed_one);
  if (!limits.fractions) {
    range.step = fixed_one;
  } else if (limits.multiple_of.empty() && !range.avoided.empty()) {
    range.step = fixed_one / 1'000'000;  // a miss by less might be lost in rounding
  }
  for (const Fixed step : limits.multiple_of) range.step = common_multiple(range.step, step);
  if (std::ranges::any_of(range.avoided, [&](Fixed other) { return range.step % other == 0; })) return {};

  const bool is_dense = range.step == 1 && limits.multiple_of.empty();
  const Fixed largest = !limits.fractions ? beyond_fixed
                        : is_dense        ? fixed_one * fixed_one - 1
                                          : largest_multiple(range.step);
  const Interval value = limits.fractions
                             ? doubles_within(limits.value)
                             : Interval{std::ceil(limits.value.low), std::floor(limits.value.high)} &
                                   Interval{INT64_MIN, INT64_MAX};
  std::vector<NumberRange> ranges;
  for (const bool negative : {false, true}) {
    const Interval size = (negative ? Interval{-value.high, -value.low} : value) & Interval{0, endless};
    if (size.empty()) continue;
    const auto [low, exact] = round_down(size.low);
    range.negative = negative;
    range.low = std::max<Fixed>(low + !exact, negative);
    range.high = std::min(round_down(size.high).first, largest);
    // An exponent has two digits.
    range.may_shrink = is_dense && size.low < 1e-120L;
    range.may_grow = is_dense && size.high > 1e120L;
    if (range.has_any(range.low, range.high)) ranges.push_back(range);
  }
  return ranges;
}

}  // namespace attn_run::schema
