#include "attn_run/base/math.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace attn_run::math {
namespace {

// Constants in two parts, the first so short that its multiples are exact.
constexpr double ln2_high = 0x1.62e42feep-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;
constexpr double quarter_turn_high = 0x1.921fb5p0;
constexpr double quarter_turn_low = 0x1.110b4611a6263p-26;

// 1 - x/(n (n+1)) (1 - x/((n+2) (n+3)) (...)): the series of cos for n = 1, and of sin(r)/r for n = 2.
template <int n>
double alternating_series(double square) {
  if constexpr (n > 18) {
    return 1;
  } else {
    return 1 - square * (1.0 / (n * (n + 1))) * alternating_series<n + 2>(square);
  }
}

}  // namespace

double exp(double x) {
  if (std::isnan(x)) return x;
  if (std::abs(x) > 1000) return x > 0 ? std::numeric_limits<double>::infinity() : 0;
  const double doublings = std::round(x * std::numbers::log2e);
  const double rest = x - doublings * ln2_high - doublings * ln2_low;
  double sum = 1;
  for (int n = 14; n > 0; --n) sum = 1 + sum * (rest / n);
  return std::ldexp(sum, static_cast<int>(doublings));
}

double log(double x) {
  if (x == 0) return -std::numeric_limits<double>::infinity();
  if (x < 0) return std::numeric_limits<double>::quiet_NaN();
  if (!std::isfinite(x)) return x;
  int doublings = 0;
  double rest = std::frexp(x, &doublings);
  if (rest < std::numbers::sqrt2 / 2) {
    rest *= 2;
    --doublings;
  }
  // log(r) = 2 atanh((r - 1) / (r + 1))
  const double ratio = (rest - 1) / (rest + 1);
  double sum = 0;
  for (int n = 23; n > 0; n -= 2) sum = 1.0 / n + sum * ratio * ratio;
  return doublings * ln2_high + (doublings * ln2_low + 2 * ratio * sum);
}

SinCos sin_cos(double angle) {
  const double quarters = std::round(angle * (2 / std::numbers::pi));
  const double rest = angle - quarters * quarter_turn_high - quarters * quarter_turn_low;
  const double sin = rest * alternating_series<2>(rest * rest);
  const double cos = alternating_series<1>(rest * rest);
  switch (static_cast<long>(quarters) & 3) {
    case 0: return {sin, cos};
    case 1: return {cos, -sin};
    case 2: return {-sin, -cos};
    default: return {-cos, sin};
  }
}

}  // namespace attn_run::math
