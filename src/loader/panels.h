#pragma once

#include "checkpoint.h"

namespace attn_run {

// Where a packed matrix's numbers come from.
struct MatrixPlan {
  // An output: a row of a source, or if `inputs_first` a column. Without a source it is padding.
  struct Column {
    const Source* source = nullptr;
    size_t index = 0;
  };

  std::vector<Column> columns;  // padded
  bool inputs_first = false;
  // The sources' inputs come in `runs` of `run_length`, and each run is padded.
  size_t runs = 1;
  size_t run_length = 0;

  // Filled in by reserve_panels.
  DType type = DType::f32;
  const GgufEncoding* encoding = nullptr;  // if the panels hold codes
  std::span<std::byte> panels;
};

// Makes room for NAME.panels, in the sources' own type or codes if they agree on them, and else in f32.
void reserve_panels(TensorStore& store, const std::string& name, MatrixPlan& plan);

void fill_panels(std::span<const MatrixPlan> plans, const Compute& compute);

// One row of a source, widened.
std::vector<float> read_floats(const Source& source, size_t row = 0);

// Of two matrices of floats with one shape.
bool have_same_values(const Source& a, const Source& b);

}  // namespace attn_run
