#pragma once

#include <filesystem>
#include <vector>

#include "attn_run/generate/answer.h"
#include "attn_run/inspect/recorder.h"

namespace attn_run {

// Watches one answer as it is written, and then writes its attention.
class AnswerDump {
 public:
  // A usage error, before any work, if a file cannot hold the selection or could pass `max_bytes`.
  AnswerDump(const Model& model, const Compute& compute, const Plan& plan, Selection selection,
             std::vector<std::filesystem::path> files, uint64_t max_bytes);

  Watcher watcher() { return recorder_.watcher(); }

  // The most memory that the answer takes: what is recorded, and its keys and values, which it shares with
  // none.
  uint64_t most_bytes() const { return recorder_.most_bytes() + cache_bytes_; }

  // Once the answer is done. It is valid while this object is.
  AttentionMap map(const Answer& answer) const;

  // Writes every file, and returns their sizes.
  std::vector<uint64_t> write(const Answer& answer) const;

  const std::vector<std::filesystem::path>& files() const { return files_; }

 private:
  Recorder recorder_;
  std::vector<std::filesystem::path> files_;
  size_t threads_;
  uint64_t cache_bytes_;
};

}  // namespace attn_run
