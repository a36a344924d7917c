#pragma once

#include <algorithm>

#include "attn_run/engine/engine.h"
#include "attn_run/report/dump.h"
#include "options.h"

namespace attn_run {

// Which attention weights the user wants, and where.
class DumpOptions {
 public:
  void declare(Options& options, std::string_view file_help);

  // A usage error if weights are selected, but nothing is to be done with them.
  void check() const;

  // By name, for a batch's checks.
  Json settings(const Engine& engine) const;

  bool wanted() const { return show_ || !files_.empty(); }
  bool takes_stdout() const { return std::ranges::count(files_, "-") > 0; }
  bool shows() const { return show_; }
  const std::vector<std::filesystem::path>& files() const { return files_; }
  uint64_t max_bytes() const { return max_bytes_; }

  // In the engine's stack, unless another is given.
  Selection selection(const Engine& engine, std::optional<AttentionKind> stack = {}) const;

 private:
  std::vector<std::filesystem::path> files_;
  bool show_ = false;
  std::optional<std::string> heads_;
  std::optional<Queries> queries_;
  std::string queries_text_;
  std::optional<Merge> merge_;
  size_t top_keys_ = 0;
  uint64_t max_bytes_ = 2'000'000'000;
};

}  // namespace attn_run
