// Undoes the shuffled bits of GGUF's blocks; base/codes.h says what they mean. Each comment lists a block's
// fields, with their sizes in bytes.
#include "gguf_encodings.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>

namespace attn_run {
namespace {

template <size_t count>
using Codes = std::array<uint8_t, count>;

uint16_t half_at(const uint8_t* bytes) { return static_cast<uint16_t>(bytes[0] | bytes[1] << 8); }

// Fields of `width` bits, stored in runs of `run` bytes: first the lowest field of every byte of a run,
// then the next field of each, and so on.
template <size_t count, size_t width, size_t run>
Codes<count> unpack(const uint8_t* bytes) {
  constexpr size_t per_byte = 8 / width;
  Codes<count> codes;
  for (size_t pass = 0; pass < count / run; ++pass) {
    const uint8_t* source = bytes + pass / per_byte * run;
    const size_t shift = pass % per_byte * width;
#pragma omp simd
    for (size_t i = 0; i < run; ++i) codes[pass * run + i] = (source[i] >> shift) & ((1 << width) - 1);
  }
  return codes;
}

template <size_t low_width, size_t count>
Codes<count> join(Codes<count> low, const Codes<count>& high) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) low[i] |= high[i] << low_width;
  return low;
}

template <class To, size_t count>
void put(const Codes<count>& values, To& to, int centre = 0) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) to[i] = static_cast<typename To::value_type>(values[i] - centre);
}

// high bits 4, low bits 16
void put_five_bit_codes(const uint8_t* bytes, CodeBlock& out) {
  const Codes<32> low = unpack<32, 4, 16>(bytes + 4);
  for (size_t i = 0; i < 8; ++i) {
    uint32_t four = 0;
    std::memcpy(&four, &low[4 * i], 4);
    // The product has bit k of the nibble at the bottom of byte k.
    four |= ((bytes[i / 2] >> i % 2 * 4 & 15U) * 0x00204081U & 0x01010101U) << 4;
    std::memcpy(&out.codes[4 * i], &four, 4);
  }
}

// unit 2, codes 16
void unpack_q4_0(const uint8_t* block, CodeBlock& out) {
  out.unit = half_at(block);
  put(unpack<32, 4, 16>(block + 2), out.codes);
}

constexpr uint16_t half_sign = 0x8000;

// unit 2, minus the minimum 2, codes 16
void unpack_q4_1(const uint8_t* block, CodeBlock& out) {
  out.unit = half_at(block);
  out.minimum_unit = half_at(block + 2) ^ half_sign;
  put(unpack<32, 4, 16>(block + 4), out.codes);
}

// unit 2, codes 20
void unpack_q5_0(const uint8_t* block, CodeBlock& out) {
  out.unit = half_at(block);
  put_five_bit_codes(block + 2, out);
}

// unit 2, minus the minimum 2, codes 20
void unpack_q5_1(const uint8_t* block, CodeBlock& out) {
  out.unit = half_at(block);
  out.minimum_unit = half_at(block + 2) ^ half_sign;
  put_five_bit_codes(block + 4, out);
}

// unit 2, signed codes 32
void unpack_q8_0(const uint8_t* block, CodeBlock& out) {
  out.unit = half_at(block);
  put(unpack<32, 8, 32>(block + 2), out.codes, 128);
}

// multiples and minimum multiples 16, codes 64, unit 2, minimum unit 2
void unpack_q2_k(const uint8_t* block, CodeBlock& out) {
  const auto nibbles = unpack<32, 4, 16>(block);
  std::copy_n(nibbles.begin(), 16, out.multiples.begin());
  std::copy_n(nibbles.begin() + 16, 16, out.minimum_multiples.begin());
  put(unpack<256, 2, 32>(block + 16), out.codes);
  out.unit = half_at(block + 80);
  out.minimum_unit = half_at(block + 82);
}

// high bits 32, low bits 64, the multiples' low bits 8 and high bits 4, unit 2
void unpack_q3_k(const uint8_t* block, CodeBlock& out) {
  put(join<2>(unpack<256, 2, 32>(block + 32), unpack<256, 1, 32>(block)), out.codes);
  put(join<4>(unpack<16, 4, 8>(block + 96), unpack<16, 2, 4>(block + 104)), out.multiples, 32);
  out.unit = half_at(block + 108);
}

// unit 2, minimum unit 2, multiples 12. A multiple has six bits. Those of the first four groups fill
// the low bits of 4 + 4 bytes; the others take the top two bits of those bytes, and a nibble of the last 4.
void unpack_six_bit_scales(const uint8_t* block, CodeBlock& out) {
  out.unit = half_at(block);
  out.minimum_unit = half_at(block + 2);
  const auto nibbles = unpack<8, 4, 4>(block + 12);
  for (size_t i = 0; i < 8; ++i) {
    auto& multiples = i < 4 ? out.multiples : out.minimum_multiples;
    multiples[i % 4] = static_cast<int8_t>(block[4 + i] & 63);
    multiples[4 + i % 4] = static_cast<int8_t>(nibbles[i] | (block[4 + i] >> 6) << 4);
  }
}

// units and multiples 16, codes 128
void unpack_q4_k(const uint8_t* block, CodeBlock& out) {
  unpack_six_bit_scales(block, out);
  put(unpack<256, 4, 32>(block + 16), out.codes);
}

// units and multiples 16, high bits 32, low bits 128
void unpack_q5_k(const uint8_t* block, CodeBlock& out) {
  unpack_six_bit_scales(block, out);
  put(join<4>(unpack<256, 4, 32>(block + 48), unpack<256, 1, 32>(block + 16)), out.codes);
}

// low bits 128, high bits 64, signed multiples 16, unit 2
void unpack_q6_k(const uint8_t* block, CodeBlock& out) {
  put(join<4>(unpack<256, 4, 64>(block), unpack<256, 2, 32>(block + 128)), out.codes);
  put(unpack<16, 8, 16>(block + 192), out.multiples);
  out.unit = half_at(block + 208);
}

// unit 2, the multiples' high bits 2 and low bits 4, codes 128
void unpack_iq4_xs(const uint8_t* block, CodeBlock& out) {
  out.unit = half_at(block);
  put(join<4>(unpack<8, 4, 1>(block + 4), unpack<8, 2, 1>(block + 2)), out.multiples, 32);
  put(unpack<256, 4, 16>(block + 8), out.codes);
}

constexpr GgufEncoding coded_encoding(uint32_t id, std::string_view name, size_t block_bytes,
                                      void (*unpack_block)(const uint8_t*, CodeBlock&)) {
  const CodeLayout& layout = *std::ranges::find(code_layouts, name, &CodeLayout::name);
  return {id, name, layout.block, block_bytes, &layout, unpack_block};
}

constexpr std::array<GgufEncoding, 15> encodings{{
    {0, "F32", 1, 4},
    {1, "F16", 1, 2},
    {30, "BF16", 1, 2},
    coded_encoding(2, "Q4_0", 18, unpack_q4_0),
    coded_encoding(3, "Q4_1", 20, unpack_q4_1),
    coded_encoding(6, "Q5_0", 22, unpack_q5_0),
    coded_encoding(7, "Q5_1", 24, unpack_q5_1),
    coded_encoding(8, "Q8_0", 34, unpack_q8_0),
    coded_encoding(20, "IQ4_NL", 18, unpack_q4_0),
    coded_encoding(10, "Q2_K", 84, unpack_q2_k),
    coded_encoding(11, "Q3_K", 110, unpack_q3_k),
    coded_encoding(12, "Q4_K", 144, unpack_q4_k),
    coded_encoding(13, "Q5_K", 176, unpack_q5_k),
    coded_encoding(14, "Q6_K", 210, unpack_q6_k),
    coded_encoding(23, "IQ4_XS", 136, unpack_iq4_xs),
}};

}  // namespace

const GgufEncoding* find_gguf_encoding(uint32_t id) {
  const auto found = std::ranges::find(encodings, id, &GgufEncoding::id);
  return found != encodings.end() ? &*found : nullptr;
}

std::string foreign_gguf_encoding_name(uint32_t id) {
  const std::map<uint32_t, std::string> names{
      {9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"},
      {21, "IQ3_S"}, {22, "IQ2_S"}, {24, "I8"},      {25, "I16"},    {26, "I32"},     {27, "I64"},
      {28, "F64"},   {29, "IQ1_M"}, {34, "TQ1_0"},   {35, "TQ2_0"},  {39, "MXFP4"},   {40, "NVFP4"},
      {41, "Q1_0"},  {42, "Q2_0"},  {43, "F8_E4M3"}};
  return names.contains(id) ? names.at(id) : "type " + std::to_string(id);
}

void GgufTensor::decode(size_t first_row, Rows out) const {
  if (out.columns != columns() || first_row > rows() || out.rows > rows() - first_row) {
    throw std::out_of_range("rows outside a GGUF tensor");
  }
  const size_t stride = row_bytes();
  CodeBlock codes;
  for (size_t row = 0; row < out.rows; ++row) {
    const Bytes stored = bytes.subspan((first_row + row) * stride, stride);
    if (is_float(type)) {
      widen(type, stored, out[row]);
      continue;
    }
    const auto* block = reinterpret_cast<const uint8_t*>(stored.data());
    for (size_t column = 0; column < out.columns; column += encoding->block_weights) {
      encoding->unpack_block(block, codes);
      decode_block(*encoding->layout, codes, &out[row][column]);
      block += encoding->block_bytes;
    }
  }
}

}  // namespace attn_run
