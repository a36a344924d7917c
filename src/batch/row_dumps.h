#pragma once

#include <memory>

#include "attn_run/batch/requests.h"

namespace attn_run::batch {

// A usage error if the dumps would suit no row at all.
void check_dump_settings(const Engine& engine, const Dumps& dumps);

// Whether the files that a result lists are all still there.
bool has_its_dumps(const Json& result);

// The dumps of one text.
class RowDumps {
 public:
  // An Error if they could be too large, or would replace a file that is in use.
  RowDumps(const Engine& engine, const Dumps& dumps, const Extent& extent, std::string name);

  const std::shared_ptr<Recorder>& recorder() const { return recorder_; }

  // Once the text has run. It lists the files in the work's line.
  void write(std::span<const TokenId> token_ids, Work& work) const;

 private:
  const Dumps* dumps_;
  size_t threads_;
  std::string name_;
  std::vector<std::filesystem::path> files_;
  std::shared_ptr<Recorder> recorder_;
};

}  // namespace attn_run::batch
