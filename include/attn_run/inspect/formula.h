// softmax(scale * q k^T, masked) v on the user's own numbers, in f64 and with plain loops.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run {

inline constexpr size_t max_formula_cells = size_t{1} << 26;

// At least one row, all of one length, which is not 0.
using Numbers = std::vector<std::vector<double>>;

// Each head has an equal run of the columns of q, k and v. Rows of scores and weights are computed when they
// are asked for, so that memory is linear in the input.
struct Formula {
  Numbers q;
  Numbers k;
  Numbers v;
  bool projected = false;  // they were computed from x
  std::optional<Numbers> w_o;
  size_t heads = 1;
  double scale = 1;

  // A key is seen only if all three allow it. An empty mask allows all.
  bool causal = false;  // query i sees keys 0 to i
  std::vector<bool> key_mask;
  std::vector<std::vector<bool>> mask;

  // Names for the rows, if the user gave any.
  std::vector<std::string> tokens;
  std::vector<std::string> key_tokens;

  bool sees(size_t query, size_t key) const;

  // Each is [keys]. Masked keys have scores too, but weigh 0.
  std::vector<double> scores(size_t head, size_t query) const;
  std::vector<double> scaled(size_t head, size_t query) const;
  std::vector<double> weights(size_t head, size_t query) const;

  // The heads' weighted values, side by side.
  Numbers blend() const;
};

// An Error that names the field, unless `input` is what `attend` takes.
Formula parse_formula(const Json& input);

// left @ right, whose sizes agree. An Error if it overflows.
Numbers multiply(const Numbers& left, const Numbers& right);

}  // namespace attn_run
