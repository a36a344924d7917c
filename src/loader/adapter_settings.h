#pragma once

#include <string>
#include <utility>
#include <vector>

#include "attn_run/base/json_object.h"
#include "attn_run/text/pattern.h"

namespace attn_run {

// What adapter_config.json says. A module is named as in the model that was trained:
// "model.layers.0.mlp.up_proj".
class AdapterSettings {
 public:
  // An Error names any kind of adapter that is not plain LoRA, rsLoRA or DoRA.
  explicit AdapterSettings(const JsonObject& settings);

  size_t rank(const std::string& module) const;
  // What multiplies B A.
  float scale(const std::string& module) const;
  bool is_dora() const { return dora_; }
  // Whether it was trained to give a text a label.
  bool classifies() const { return classifies_; }

  // Whether target_modules is a list that lacks the module. PEFT then ignores the module's tensors.
  bool leaves_out(const std::string& module) const;
  // Whether training had a copy of the module (modules_to_save), which is tied to nothing.
  bool has_own_copy(const std::string& module) const;
  // The rows of the module that were trained as tokens.
  const std::vector<size_t>& trained_tokens(const std::string& module) const;

 private:
  // A number for all modules but those that a pattern matches. The first match counts.
  struct PerModule {
    double usual = 0;
    std::vector<std::pair<text::Pattern, double>> exceptions;

    template <class T>
    static PerModule read(const JsonObject& settings, std::string_view key, std::string_view patterns_key);
    double of(const std::string& module) const;
  };

  PerModule rank_;
  PerModule alpha_;
  bool rank_stabilized_;
  bool dora_;
  bool classifies_ = false;
  std::vector<std::string> targets_;  // empty unless they are listed
  std::vector<std::string> copied_modules_;
  std::vector<std::pair<std::string, std::vector<size_t>>> trained_tokens_;  // by the end of a module's name
};

}  // namespace attn_run
