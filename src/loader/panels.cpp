#include "panels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace attn_run {
namespace {

// Packs some panels of one matrix.
class PanelFiller {
 public:
  PanelFiller(const MatrixPlan& plan, const Kernels& kernels)
      : plan_(plan),
        kernels_(kernels),
        element_(size_of(plan.type)),
        row_length_(plan.columns.front().source->shape.back()),
        scratch_((panel_width + 2) * row_length_ * sizeof(float)) {}

  void fill(Range panels) {
    if (plan_.inputs_first) {
      copy_rows();
    } else if (plan_.encoding != nullptr) {
      for (const size_t panel : panels.indices()) pack_codes(panel);
    } else {
      for (const size_t panel : panels.indices()) transpose_rows(panel);
    }
    for (const auto& [source, rows] : used_) source->release(rows);
  }

 private:
  float* slot(size_t index) const { return &scratch_.as<float>()[index * row_length_]; }

  void note_use(const Source& source, size_t index) {
    Range& used = used_.try_emplace(&source, Range{index, index}).first->second;
    used = {std::min(used.begin, index), std::max(used.end, index + 1)};
  }

  const std::byte* row(const Source& source, size_t index, float* scratch) {
    note_use(source, index);
    if (source.type == plan_.type) return source.row(index, scratch);
    widen(source.type, {source.row(index, slot(panel_width)), row_length_ * size_of(source.type)},
          {scratch, row_length_});
    return reinterpret_cast<const std::byte*>(scratch);
  }

  std::byte* place(size_t panel, size_t run, size_t input) const {
    return &plan_.panels[((panel * plan_.runs + run) * padded(plan_.run_length) + input) * panel_width *
                         element_];
  }

  void transpose_rows(size_t panel) {
    const auto* zeros = reinterpret_cast<const std::byte*>(slot(panel_width + 1));
    std::array<const std::byte*, panel_width> columns;
    for (size_t i = 0; i < panel_width; ++i) {
      const MatrixPlan::Column column = plan_.columns[panel * panel_width + i];
      columns[i] = column.source != nullptr ? row(*column.source, column.index, slot(i)) : zeros;
    }
    for (size_t run = 0; run < plan_.runs; ++run) {
      kernels_.interleave(columns.data(), plan_.run_length, element_, place(panel, run, 0));
      for (const std::byte*& column : columns) column += plan_.run_length * element_;
    }
  }

  void pack_codes(size_t panel) {
    const GgufEncoding& encoding = *plan_.encoding;
    const CodedPanel coded{*encoding.layout};
    std::array<const uint8_t*, panel_width> rows{};
    for (size_t i = 0; i < panel_width; ++i) {
      const auto [source, index] = plan_.columns[panel * panel_width + i];
      if (source == nullptr) continue;
      note_use(*source, index);
      rows[i] = reinterpret_cast<const uint8_t*>(&source->coded->bytes[index * source->coded->row_bytes()]);
    }
    std::byte* start = &plan_.panels[panel * coded.block_at(plan_.runs * padded(plan_.run_length))];
    std::array<CodeBlock, panel_width> blocks;
    for (size_t input = 0; input < row_length_; input += encoding.block_weights) {
      for (size_t i = 0; i < panel_width; ++i) {
        if (rows[i] != nullptr)
          encoding.unpack_block(std::exchange(rows[i], rows[i] + encoding.block_bytes), blocks[i]);
      }
      const size_t padded_input =
          input / plan_.run_length * padded(plan_.run_length) + input % plan_.run_length;
      coded.pack(kernels_, blocks, start + coded.block_at(padded_input));
    }
  }

  // There is one source, and a panel's columns are neighbours in it, with any padding after them.
  void copy_rows() {
    std::vector<size_t> widths(plan_.columns.size() / panel_width);
    for (size_t i = 0; i < plan_.columns.size(); ++i)
      widths[i / panel_width] += plan_.columns[i].source != nullptr ? 1 : 0;
    for (size_t input = 0; input < plan_.runs * plan_.run_length; ++input) {
      const std::byte* from = row(*plan_.columns.front().source, input, slot(0));
      for (size_t panel = 0; panel < widths.size(); ++panel) {
        std::memcpy(place(panel, input / plan_.run_length, input % plan_.run_length),
                    from + plan_.columns[panel * panel_width].index * element_, widths[panel] * element_);
      }
    }
  }

  const MatrixPlan& plan_;
  const Kernels& kernels_;
  size_t element_;
  size_t row_length_;
  Buffer scratch_;  // [64 + 2][row_length_]: a row for each column, one to widen from, and zeros
  std::map<const Source*, Range> used_;
};

}  // namespace

void reserve_panels(TensorStore& store, const std::string& name, MatrixPlan& plan) {
  plan.type = plan.columns.front().source->type;
  plan.encoding = plan.columns.front().source->encoding();
  for (const MatrixPlan::Column& column : plan.columns) {
    if (column.source != nullptr && column.source->type != plan.type) plan.type = DType::f32;
    if (column.source != nullptr && column.source->encoding() != plan.encoding) plan.encoding = nullptr;
  }
  // Padding cannot go in the middle of a block.
  const bool pads_runs = plan.run_length != padded(plan.run_length);
  if (plan.encoding != nullptr && pads_runs && plan.run_length % plan.encoding->block_weights != 0)
    plan.encoding = nullptr;
  const PanelFormat format = plan.encoding != nullptr
                                 ? coded_format(plan.encoding->layout - code_layouts.data())
                             : plan.type == DType::f32 ? PanelFormat::f32
                             : plan.type == DType::f16 ? PanelFormat::f16
                                                       : PanelFormat::bf16;
  plan.panels = store.add_panels(name, format, plan.runs * padded(plan.run_length), plan.columns.size());
}

void fill_panels(std::span<const MatrixPlan> plans, const Compute& compute) {
  // Small enough that little of the file is in memory at once, and large enough to fill whole huge pages.
  // A matrix by itself needs smaller tasks to keep the threads busy.
  const size_t task_bytes = plans.size() == 1 ? 1 << 20 : 8 << 20;
  std::vector<std::pair<const MatrixPlan*, Range>> tasks;
  for (const MatrixPlan& plan : plans) {
    const size_t parts = plan.inputs_first ? 1 : divide_up(plan.panels.size(), task_bytes);
    for (size_t part = 0; part < parts; ++part)
      tasks.emplace_back(&plan, even_part(plan.columns.size() / panel_width, part, parts));
  }
  // Each thread starts in its own stretch of memory, so that two do not fault in the same page.
  const size_t stretch = divide_up(tasks.size(), compute.threads);
  parallel_for(compute.threads, stretch * compute.threads, [&](size_t turn) {
    const size_t task = turn % compute.threads * stretch + turn / compute.threads;
    if (task < tasks.size()) PanelFiller(*tasks[task].first, *compute.kernels).fill(tasks[task].second);
  });
}

std::vector<float> read_floats(const Source& source, size_t row) {
  std::vector<float> values(source.shape.back());
  std::vector<float> scratch(values.size());
  widen(source.type, {source.row(row, scratch.data()), values.size() * size_of(source.type)}, values);
  return values;
}

bool have_same_values(const Source& a, const Source& b) {
  size_t row = 0;
  while (row < a.shape[0] && read_floats(a, row) == read_floats(b, row)) ++row;
  a.release({0, row});
  b.release({0, row});
  return row == a.shape[0];
}

}  // namespace attn_run
