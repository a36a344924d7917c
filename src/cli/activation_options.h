#pragma once

#include "attn_run/engine/engine.h"
#include "attn_run/report/activations.h"
#include "options.h"

namespace attn_run {

// Which activations the user wants, and where.
class ActivationOptions {
 public:
  void declare(Options& options);

  // A usage error if there are sites, but no file.
  void check() const;

  const std::optional<std::filesystem::path>& file() const { return file_; }

  // The reader of one answer to `plan`.
  std::shared_ptr<ActivationDump> start(const Engine& engine, const Plan& plan,
                                        const std::filesystem::path& file, uint64_t max_bytes) const;
  static void finish(ActivationDump& dump, const Answer& answer);

 private:
  std::optional<std::filesystem::path> file_;
  std::optional<std::string> sites_;
};

}  // namespace attn_run
