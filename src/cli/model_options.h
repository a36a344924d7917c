#pragma once

#include "attn_run/engine/engine.h"
#include "options.h"

namespace attn_run {

// Which model, and how to run it.
class ModelOptions {
 public:
  // For a command that only reads the model.
  void declare_source(Options& options);
  // After that, for one that describes it.
  void declare_precision(Options& options);
  // For one that runs it.
  void declare(Options& options);
  // A part of that.
  void declare_stack(Options& options);
  // After that, for one that generates text.
  void declare_draft(Options& options);
  // After that, for one that runs many sequences at once.
  void declare_batching(Options& options);

  std::optional<AttentionKind> stack() const { return options_.stack; }
  // With the user's model, or else the bundled one.
  EngineOptions engine_options() const;
  // The engine lasts as long as this object.
  Engine& open();

 private:
  std::optional<std::string> name_;
  EngineOptions options_;
  std::optional<Engine> engine_;
};

}  // namespace attn_run
