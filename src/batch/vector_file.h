#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/json.h"

namespace attn_run::batch {

// Vectors as a NumPy array, [lines, columns], beside a file of result lines that hold all but those vectors.
class VectorFile {
 public:
  // An Error if the array exists without its lines, and so is someone else's.
  static void check_is_ours(const std::filesystem::path& path);

  // Once the file of lines is open and locked.
  VectorFile(const std::filesystem::path& path, size_t columns, bool overwrite);

  // The member that stands in a line for its vector.
  static Json stand_in(std::span<const float> vector);

  // Whether that row is the vector that `line` stands for.
  bool holds(uint64_t row, std::string_view line) const;

  // If `line` has the vector itself, as a worker writes it: takes that out, and leaves its stand-in.
  std::vector<float> take_from(std::string& line) const;

  // A row is the next, or one that the array has. No vector is a row of NaN.
  void put(uint64_t row, std::span<const float> vector);
  // Drops the rows from that one on.
  void cut(uint64_t row);
  // Lets readers see the rows that were put.
  void publish();
  void finish();

 private:
  std::string header(uint64_t rows) const;
  uint64_t offset_of(uint64_t row) const { return header_bytes_ + row * columns_ * sizeof(float); }
  void read_header();
  void write_at(uint64_t offset, std::string_view bytes);
  void write_held();

  size_t columns_;
  size_t header_bytes_;
  std::optional<Descriptor> file_;
  uint64_t rows_ = 0;
  uint64_t published_ = 0;
  std::string held_;  // consecutive rows that were put, for one write
  uint64_t held_at_ = 0;
};

}  // namespace attn_run::batch
