#pragma once

#include <map>
#include <optional>
#include <string>

#include "adapter_settings.h"
#include "checkpoint.h"
#include "folder_files.h"

namespace attn_run {

// A LoRA adapter as PEFT saves it.
class Adapter {
 public:
  // One module's part of it.
  struct Module {
    std::optional<Source> a, b, b_bias, magnitude;
    bool is_embedding = false;
    std::optional<Source> tokens;  // whole rows
  };

  // Its tensors, by the names that the trained model had for what they change.
  struct Changes {
    Checkpoint shared;  // whole tensors that replace the base's, and all that is tied to those
    Checkpoint copies;  // whole tensors that replace just one
    std::map<std::string, Module> modules;
  };

  explicit Adapter(const FolderFiles& folder);

  // The trained model's. Its vocabulary, and a classifier's labels, may differ from the base's.
  Architecture architecture_from(const SettingsFile& base_config) const;

  // Makes `checkpoint` the trained model's. An Error names any tensor that does not fit.
  void apply(const Architecture& architecture, Checkpoint& checkpoint, const Compute& compute) const;

 private:
  AdapterSettings settings_;
  Changes changes_;
};

}  // namespace attn_run
