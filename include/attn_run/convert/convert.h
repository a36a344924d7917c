#pragma once

#include <array>
#include <string>
#include <vector>

#include "attn_run/base/progress.h"
#include "attn_run/loader/loader.h"

namespace attn_run {

enum class Precision { exact, q8, q4 };

inline constexpr std::array<std::string_view, 3> precision_names{"exact", "q8", "q4"};

constexpr std::string_view name_of(Precision precision) {
  return precision_names[static_cast<size_t>(precision)];
}

// Raise it with any change to what a conversion gives, so that cached ones are made again.
inline constexpr int conversion_revision = 2;

struct Conversion {
  Model model;  // with its closeness to the original, on text that did not calibrate it
  double same_top = 1;
  std::vector<std::string> kept_exact;  // the parts that would have cost too much of it
  std::vector<std::string> kept_q8;     // and those that would have in q4
};

// Loads a model to be converted to `precision`: with as little of it in memory as that allows.
Model load_original(const std::string& name, Precision precision, LoadOptions options);

// Needs no data: the calibration text is built in, or the model writes it. The result is the same on any
// machine.
Conversion convert_model(const Model& original, Precision precision, const Compute& compute,
                         const Progress& progress);

// An Error, which says what to do, if the model is already quantized.
void check_is_exact(const Model& model);

// Tells the user how close it is, and what was left exact.
void log_conversion(const Conversion& conversion);

}  // namespace attn_run
