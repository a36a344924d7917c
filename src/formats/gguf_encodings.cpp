// GGUF's block encodings. In each, a weight is step * code - minimum, with a step and perhaps a minimum
// for every group of 16 or 32 weights. Each comment lists a block's fields, with their sizes in bytes.
#include "gguf_encodings.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace attn_run {
namespace {

template <size_t count>
using Codes = std::array<uint8_t, count>;

float half_at(const uint8_t* bytes) {
  float value = 0;
  widen(DType::f16, std::as_bytes(std::span(bytes, 2)), {&value, 1});
  return value;
}

// Fields of `width` bits, stored in runs of `run` bytes: first the lowest field of every byte of a run,
// then the next field of each, and so on.
template <size_t count, size_t width, size_t run>
Codes<count> unpack(const uint8_t* bytes) {
  constexpr size_t per_byte = 8 / width;
  Codes<count> codes;
  for (size_t pass = 0; pass < count / run; ++pass) {
    const uint8_t* source = bytes + pass / per_byte * run;
    const size_t shift = pass % per_byte * width;
    for (size_t i = 0; i < run; ++i) codes[pass * run + i] = (source[i] >> shift) & ((1 << width) - 1);
  }
  return codes;
}

template <size_t low_width, size_t count>
Codes<count> join(Codes<count> low, const Codes<count>& high) {
  for (size_t i = 0; i < count; ++i) low[i] |= high[i] << low_width;
  return low;
}

// out = step * (code - centre)
template <size_t count>
void expand_centred(const uint8_t* __restrict codes, int centre, float step, float* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = step * static_cast<float>(codes[i] - centre);
}

// out = step * code - minimum
template <size_t count>
void expand_shifted(const uint8_t* __restrict codes, float step, float minimum, float* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = step * codes[i] - minimum;
}

// Thirty-two codes that index levels spaced to suit weights.
void expand_nonlinear(const uint8_t* packed, float step, float* out) {
  constexpr std::array<float, 16> levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};
  for (const uint8_t code : unpack<32, 4, 16>(packed)) *out++ = step * levels[code];
}

// high bits 4, low bits 16
Codes<32> five_bit_codes(const uint8_t* bytes) {
  return join<4>(unpack<32, 4, 16>(bytes + 4), unpack<32, 1, 1>(bytes));
}

// step 2, codes 16
void decode_q4_0(const uint8_t* block, float* out) {
  expand_centred<32>(unpack<32, 4, 16>(block + 2).data(), 8, half_at(block), out);
}

// step 2, offset 2, codes 16
void decode_q4_1(const uint8_t* block, float* out) {
  expand_shifted<32>(unpack<32, 4, 16>(block + 4).data(), half_at(block), -half_at(block + 2), out);
}

// step 2, codes 20
void decode_q5_0(const uint8_t* block, float* out) {
  expand_centred<32>(five_bit_codes(block + 2).data(), 16, half_at(block), out);
}

// step 2, offset 2, codes 20
void decode_q5_1(const uint8_t* block, float* out) {
  expand_shifted<32>(five_bit_codes(block + 4).data(), half_at(block), -half_at(block + 2), out);
}

// step 2, signed codes 32
void decode_q8_0(const uint8_t* __restrict block, float* __restrict out) {
  const float step = half_at(block);
  for (size_t i = 0; i < 32; ++i) out[i] = step * static_cast<int8_t>(block[2 + i]);
}

// step 2, codes 16
void decode_iq4_nl(const uint8_t* block, float* out) { expand_nonlinear(block + 2, half_at(block), out); }

// In the blocks of 256 below, a group's step and minimum are small multiples of the block's units.

// multiples 16, codes 64, step unit 2, minimum unit 2
void decode_q2_k(const uint8_t* block, float* out) {
  const auto codes = unpack<256, 2, 32>(block + 16);
  const float step = half_at(block + 80);
  const float minimum = half_at(block + 82);
  for (size_t group = 0; group < 16; ++group) {
    expand_shifted<16>(&codes[16 * group], step * (block[group] & 15), minimum * (block[group] >> 4),
                       out + 16 * group);
  }
}

// high bits 32, low bits 64, the multiples' low bits 8 and high bits 4, step unit 2
void decode_q3_k(const uint8_t* block, float* out) {
  const auto codes = join<2>(unpack<256, 2, 32>(block + 32), unpack<256, 1, 32>(block));
  const auto multiples = join<4>(unpack<16, 4, 8>(block + 96), unpack<16, 2, 4>(block + 104));
  const float step = half_at(block + 108);
  for (size_t group = 0; group < 16; ++group) {
    expand_centred<16>(&codes[16 * group], 4, step * (multiples[group] - 32), out + 16 * group);
  }
}

// step unit 2, minimum unit 2, multiples 12. A multiple has six bits. Those of the first four groups fill
// the low bits of 4 + 4 bytes; the others take the top two bits of those bytes, and a nibble of the last 4.
void expand_six_bit_groups(const uint8_t* block, const Codes<256>& codes, float* out) {
  const float step = half_at(block);
  const float minimum = half_at(block + 2);
  const auto nibbles = unpack<8, 4, 4>(block + 12);
  for (size_t group = 0; group < 8; ++group) {
    const auto multiple = [&](size_t index) {
      const uint8_t byte = block[4 + index];
      return group < 4 ? byte & 63 : nibbles[index] | (byte >> 6) << 4;
    };
    expand_shifted<32>(&codes[32 * group], step * multiple(group % 4), minimum * multiple(4 + group % 4),
                       out + 32 * group);
  }
}

// units and multiples 16, codes 128
void decode_q4_k(const uint8_t* block, float* out) {
  expand_six_bit_groups(block, unpack<256, 4, 32>(block + 16), out);
}

// units and multiples 16, high bits 32, low bits 128
void decode_q5_k(const uint8_t* block, float* out) {
  expand_six_bit_groups(block, join<4>(unpack<256, 4, 32>(block + 48), unpack<256, 1, 32>(block + 16)), out);
}

// low bits 128, high bits 64, signed multiples 16, step unit 2
void decode_q6_k(const uint8_t* block, float* out) {
  const auto codes = join<4>(unpack<256, 4, 64>(block), unpack<256, 2, 32>(block + 128));
  const float step = half_at(block + 208);
  for (size_t group = 0; group < 16; ++group) {
    expand_centred<16>(&codes[16 * group], 32, step * static_cast<int8_t>(block[192 + group]),
                       out + 16 * group);
  }
}

// step unit 2, the multiples' high bits 2 and low bits 4, codes 128
void decode_iq4_xs(const uint8_t* block, float* out) {
  const auto multiples = join<4>(unpack<8, 4, 1>(block + 4), unpack<8, 2, 1>(block + 2));
  const float step = half_at(block);
  for (size_t group = 0; group < 8; ++group) {
    expand_nonlinear(block + 8 + 16 * group, step * (multiples[group] - 32), out + 32 * group);
  }
}

constexpr std::array<GgufEncoding, 15> encodings{{
    {0, "F32", 1, 4, nullptr},
    {1, "F16", 1, 2, nullptr},
    {30, "BF16", 1, 2, nullptr},
    {2, "Q4_0", 32, 18, decode_q4_0},
    {3, "Q4_1", 32, 20, decode_q4_1},
    {6, "Q5_0", 32, 22, decode_q5_0},
    {7, "Q5_1", 32, 24, decode_q5_1},
    {8, "Q8_0", 32, 34, decode_q8_0},
    {20, "IQ4_NL", 32, 18, decode_iq4_nl},
    {10, "Q2_K", 256, 84, decode_q2_k},
    {11, "Q3_K", 256, 110, decode_q3_k},
    {12, "Q4_K", 256, 144, decode_q4_k},
    {13, "Q5_K", 256, 176, decode_q5_k},
    {14, "Q6_K", 256, 210, decode_q6_k},
    {23, "IQ4_XS", 256, 136, decode_iq4_xs},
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
  for (size_t row = 0; row < out.rows; ++row) {
    const Bytes stored = bytes.subspan((first_row + row) * stride, stride);
    if (is_float(type)) {
      widen(type, stored, out[row]);
      continue;
    }
    const auto* block = reinterpret_cast<const uint8_t*>(stored.data());
    for (size_t column = 0; column < out.columns; column += encoding->block_weights) {
      encoding->decode_block(block, &out[row][column]);
      block += encoding->block_bytes;
    }
  }
}

}  // namespace attn_run
