// What makes one scale per row enough for 8 bits. An input's centre goes to the bias, where it stays exact,
// and each channel gets a gain that shares its size between the input and the weights. Then a Hadamard
// rotation spreads what outliers are left.
#pragma once

#include <vector>

#include "dense.h"

namespace attn_run {

class Balance {
 public:
  // `inputs`, [samples, exact.inputs], are typical of the matrix. A channel's gain is
  // weight norm^(1 - input_share) / input deviation^input_share. An Error if a number is not finite.
  Balance(const Linear& exact, ConstRows inputs, double input_share, const Compute& compute);

  // Turns the same inputs into what the tile will see.
  void apply_to_inputs(Rows inputs, const Compute& compute) const;

  // Writes one panel of the inverse to `weights`, [inputs, 64]. Returns the exact panel's product with the
  // centre.
  PanelRow apply_to_weights(const Linear& exact, size_t panel, Rows weights) const;

  const std::vector<float>& gains() const { return gains_; }
  const std::vector<float>& shifts() const { return shifts_; }

 private:
  std::vector<float> centre_;
  std::vector<float> gains_;
  std::vector<float> shifts_;
};

}  // namespace attn_run
