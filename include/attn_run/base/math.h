// Elementary functions built from + - * / alone. libm's differ between CPUs and versions in the last bit;
// these do not. Each is good to about 1e-15.
#pragma once

namespace attn_run::math {

double exp(double x);
double log(double x);

// For base > 0.
inline double pow(double base, double exponent) { return exp(exponent * log(base)); }

struct SinCos {
  double sin;
  double cos;
};

// For |angle| < 1e8.
SinCos sin_cos(double angle);

}  // namespace attn_run::math
