#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "checkpoint.h"
#include "panels.h"

namespace attn_run {

// A checkpoint's matrix with its bias.
struct Stored {
  const Source* weight;
  std::vector<float> bias;  // empty if it has none
};

// Finds a checkpoint's tensors, checks them, and places them under our names. A matrix is put together from
// outputs of any of theirs: `take` some, and then `finish` it. Its numbers are read last, by `weights`.
class Packer {
 public:
  // `config` and `names` must outlive this, and may change between calls.
  Packer(const Config& config, const TensorNames& names, Checkpoint checkpoint, const LoadOptions& options);

  // `part` completes the name, as "weight" does. Null if there is no such tensor.
  const Source* find(std::string_view name, std::string_view part) const;
  const Source& need(std::string_view name, std::string_view part, const std::vector<size_t>& shape);
  // Empty if it has none.
  std::vector<float> bias(std::string_view name, size_t size);

  // Padded with zeros.
  void add_floats(const std::string& name, const std::vector<float>& values, size_t size);
  void add_norm(const std::string& ours, std::string_view theirs, size_t size, float scale = 1);
  // A [rows, width] table becomes a matrix with a column per row.
  void add_table(const std::string& ours, std::string_view theirs, size_t rows,
                 std::string_view bias_name = "");

  // Appends `count` outputs to the matrix in hand, and pads them to `room`, or to whole panels.
  void take(const Stored& stored, size_t first, size_t count, size_t room = 0);
  std::span<const MatrixPlan::Column> in_hand() const { return columns_; }
  // Its inputs come in `runs` of `run_length`, each of which is padded.
  void finish(const std::string& name, size_t run_length, bool inputs_first, size_t runs = 1);
  // A matrix has one format, so this cuts it wherever the encoding of its codes changes.
  void finish_in_parts(const std::string& name);

  // An Error if a weight is left over whose name has none of the `ignored` parts.
  Weights weights(std::span<const std::string_view> ignored);

 private:
  void check_all_used(std::span<const std::string_view> ignored) const;
  void check_memory() const;
  Weights with_unread_layers();

  const Config& config_;
  const TensorNames& names_;
  std::shared_ptr<const Checkpoint> checkpoint_;
  const LoadOptions& options_;
  std::set<const Source*> used_;
  TensorStore store_;
  std::vector<MatrixPlan> plans_;
  TensorStore unread_store_;  // never touched, so it costs no memory
  std::map<std::string, MatrixPlan> unread_plans_;
  std::vector<MatrixPlan::Column> columns_;  // of the matrix in hand
  std::vector<float> bias_;
};

}  // namespace attn_run
