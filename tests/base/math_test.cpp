#include "attn_run/base/math.h"

#include <cmath>

#include "support/catch.h"

using namespace attn_run;

TEST_CASE("our elementary functions agree with libm") {
  for (int i = -3000; i <= 3000; ++i) {
    const double x = i * 0.2137;
    REQUIRE(math::exp(x) == Approx(std::exp(x)).epsilon(1e-14));
    REQUIRE(math::log(std::exp(x)) == Approx(std::log(std::exp(x))).epsilon(1e-14));
    const double angle = x * 1001;
    REQUIRE(std::abs(math::sin_cos(angle).sin - std::sin(angle)) < 1e-14);
    REQUIRE(std::abs(math::sin_cos(angle).cos - std::cos(angle)) < 1e-14);
  }
  CHECK(math::exp(-1e30) == 0);
  CHECK(math::log(1) == 0);
  CHECK(math::log(0) == -INFINITY);
}
