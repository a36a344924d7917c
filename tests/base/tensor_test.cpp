#include "attn_run/base/tensor.h"

#include <cmath>
#include <cstring>

#include "support/catch.h"

using namespace attn_run;

namespace {

// By IEEE 754's definition, for a 16-bit format with this many bits of fraction.
double value_of(uint32_t bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1;
  const int exponent = static_cast<int>(bits >> fraction_bits) & top;
  const double fraction = std::ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits);
  const double sign = bits >> 15 ? -1 : 1;
  if (exponent == top) return fraction == 0 ? sign * INFINITY : NAN;
  return sign *
         (exponent == 0 ? std::ldexp(fraction, 1 - top / 2) : std::ldexp(1 + fraction, exponent - top / 2));
}

}  // namespace

TEST_CASE("every f16 and bf16 value widens exactly, from an odd address") {
  const DType type = GENERATE(DType::f16, DType::bf16);
  std::vector<float> values(65536);
  std::vector<std::byte> bytes(1 + 2 * values.size());
  for (uint32_t bits = 0; bits < values.size(); ++bits) std::memcpy(&bytes[1 + 2 * bits], &bits, 2);
  widen(type, Bytes(bytes).subspan(1), values);
  std::vector<uint32_t> wrong;
  for (uint32_t bits = 0; bits < values.size(); ++bits) {
    const double expected = value_of(bits, type == DType::f16 ? 10 : 7);
    const float value = values[bits];
    const bool same = std::isnan(expected)
                          ? std::isnan(value)
                          : value == expected && std::signbit(value) == std::signbit(expected);
    if (!same) wrong.push_back(bits);
  }
  CHECK(wrong == std::vector<uint32_t>{});
}

TEST_CASE("types are named and sized as in safetensors") {
  const std::map<std::string, size_t> sizes{{"F32", 4}, {"F16", 2}, {"BF16", 2},
                                            {"I8", 1},  {"U8", 1},  {"I32", 4}};
  for (const auto& [name, size] : sizes) {
    CHECK(name_of(dtype_named(name)) == name);
    CHECK(size_of(dtype_named(name)) == size);
    CHECK(is_float(dtype_named(name)) == (name.find('F') != std::string::npos));
  }
  CHECK(dtype_named("BOOL") == DType::other);
}
