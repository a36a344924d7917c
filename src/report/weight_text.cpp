// A dump is millions of numbers between 0 and 1, and std::to_chars would take most of its time. An f32 has so
// few digits that f64 arithmetic finds them, with no branch that depends on the number.
#include "weight_text.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace attn_run {
namespace {

static_assert(std::endian::native == std::endian::little);

// For the floats that share a binary exponent.
struct Scale {
  double factor = 1;  // the power of ten that makes their spacing at least 1 and under 10
  double reach = 0;   // a scaled decimal this close to a float reads back as that float
  int power = 0;      // of `factor`
};

constexpr auto scales = [] {
  std::array<Scale, 127> table;
  double spacing = 0x1p-24;
  Scale scale;
  for (size_t exponent = 126; exponent > 0; --exponent, spacing /= 2) {
    for (; spacing * scale.factor < 1; ++scale.power) scale.factor *= 10;
    // The margin covers our rounding, and that of a reader that goes through f64.
    scale.reach = spacing * scale.factor / 2 - 1e-6;
    table[exponent] = scale;
  }
  return table;
}();

// Where the digits of d.ddd * 10^-n go, over a background of "0.000000".
struct Layout {
  uint8_t first = 0;
  uint8_t others = 2;
  uint8_t suffix_size = 1;
  std::array<char, 5> suffix{','};
};

constexpr auto layouts = [] {
  std::array<Layout, 40> table;
  const auto digit = [](size_t value) { return static_cast<char>('0' + value); };
  for (size_t n = 1; n < table.size(); ++n) {
    if (n <= 3) {
      table[n] = {static_cast<uint8_t>(n + 1), static_cast<uint8_t>(n + 2)};
    } else if (n <= 9) {
      table[n] = {0, 2, 4, {'e', '-', digit(n), ','}};
    } else {
      table[n] = {0, 2, 5, {'e', '-', digit(n / 10), digit(n % 10), ','}};
    }
  }
  return table;
}();

// A byte per decimal digit, the most significant in the lowest byte.
uint64_t spread_eight_digits(uint32_t number) {
  const uint64_t fours = number / 10000 | uint64_t{number % 10000} << 32;
  const uint64_t hundreds = (fours * 10486 >> 20) & 0x7F0000007F;
  const uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
  const uint64_t tens = (twos * 103 >> 10) & 0x000F000F000F000F;
  return tens | (twos - 10 * tens) << 8;
}

// Nine digits, the first not 0, that stand for d.dddddddd * 10^-places.
struct Decimal {
  uint32_t digits;
  uint32_t places;
};

// For a normal number below 1 that is not a power of two, where the spacing changes.
Decimal shortest_decimal(float weight, const Scale& scale) {
  const double scaled = weight * scale.factor;  // 7 to 9 digits before the point
  const auto nearest = static_cast<uint32_t>(scaled + 0.5);
  // The spacing is under 10, so at most one multiple of ten is within reach.
  const auto shorter = static_cast<uint32_t>(scaled + 5) / 10 * 10;
  const uint32_t use_shorter = std::fabs(shorter - scaled) < scale.reach;
  const uint32_t digits = nearest + ((shorter - nearest) & -use_shorter);
  const uint32_t missing = uint32_t{digits < 100000000} + uint32_t{digits < 10000000};
  static constexpr std::array<uint32_t, 3> padding{1, 10, 100};
  return {digits * padding[missing], static_cast<uint32_t>(scale.power) - 8 + missing};
}

char* write_decimal(Decimal decimal, char* out) {
  const Layout& layout = layouts[decimal.places];
  const uint64_t others = spread_eight_digits(decimal.digits % 100000000);
  const uint64_t characters = others | 0x3030303030303030;
  std::memcpy(out, "0.000000", 8);
  out[layout.first] = static_cast<char>('0' + decimal.digits / 100000000);
  std::memcpy(out + layout.others, &characters, 8);
  out += others == 0 ? layout.first + 1 : layout.others + 8 - std::countl_zero(others) / 8;
  std::memcpy(out, layout.suffix.data(), layout.suffix.size());
  return out + layout.suffix_size;
}

}  // namespace

char* write_weights(std::span<const float> weights, char* out) {
  for (const float weight : weights) {
    const auto bits = std::bit_cast<uint32_t>(weight);
    const uint32_t exponent = bits >> 23;
    if (exponent > 0 && exponent < scales.size() && bits << 9 != 0) [[likely]] {
      out = write_decimal(shortest_decimal(weight, scales[exponent]), out);
    } else {
      out = std::to_chars(out, out + weight_text_slack, weight).ptr;
      *out++ = ',';
    }
  }
  return out;
}

}  // namespace attn_run
