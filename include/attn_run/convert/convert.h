#pragma once

#include <array>
#include <string>
#include <vector>

#include "attn_run/base/progress.h"
#include "attn_run/model/decoder.h"
#include "attn_run/model/model.h"

namespace attn_run {

enum class Precision { exact, q8, q4 };

inline constexpr std::array<std::string_view, 3> precision_names{"exact", "q8", "q4"};

struct Conversion {
  Model model;  // with its KL divergence from the original, on text that decided nothing about it
  double same_top = 1;
  std::vector<std::string> kept_exact;  // the parts that would have cost too much of it
};

// Needs no data: the model writes its own calibration text. The result is the same on any machine.
Conversion convert_model(const Model& original, Precision precision, const Compute& compute,
                         const Progress& progress);

}  // namespace attn_run
