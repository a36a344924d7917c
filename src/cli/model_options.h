#pragma once

#include "attn_run/generate/runner.h"
#include "attn_run/inspect/ablation.h"
#include "attn_run/loader/loader.h"
#include "options.h"

namespace attn_run {

// A loaded model, and how the user asked to run it.
struct Engine {
  Model model;
  RunnerOptions options;
  std::unique_ptr<Ablation> ablation;  // the options' hook, if heads are switched off

  const Compute& compute() const { return options.compute; }
};

// Which model, and how to run it.
class ModelOptions {
 public:
  // For a command that only reads the model.
  void declare_source(Options& options);
  // For one that runs it.
  void declare(Options& options);
  // After that, for one that runs many sequences at once.
  void declare_batching(Options& options);

  // The user's model, or else the bundled one.
  std::string name() const;
  LoadOptions load_options() const;
  Engine load() const;

 private:
  std::optional<std::string> name_;
  bool refresh_ = false;
  std::optional<size_t> threads_;
  std::optional<std::string> ablated_;
  RunnerOptions runner_;
};

}  // namespace attn_run
