#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "command.h"
#include "model_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

Json describe(const Model& model) {
  const Config& config = model.config();
  uint64_t weight_bytes = 0;
  for (const auto& [name, tensor] : model.weights.store.tensors()) weight_bytes += tensor.bytes.size();
  Json facts{{"model", show_stray_bytes(model.name)},
             {"family", config.family},
             {"precision", model.precision},
             {"layers", config.layers()},
             {"heads", config.attention.heads},
             {"kv_heads", config.attention.kv_heads},
             {"head_size", config.attention.head_size},
             {"width", config.width},
             {"ffn_width", config.ffn_width},
             {"vocabulary", config.vocabulary},
             {"context", config.context},
             {"chat_template", !model.prompts.format().chat_template.empty()},
             {"weight_bytes", weight_bytes},
             {"cache_per_token_bytes", config.attention.page_bytes() / page_size},
             {"hash", fmt::format("{:016x}", model.stored_hash ? *model.stored_hash : content_hash(model))}};
  if (!model.source.empty()) facts["source"] = model.source;
  if (model.kl) facts["kl"] = *model.kl;
  return facts;
}

std::string as_text(const Json& value) {
  if (value.is_string()) return printable(value.get_ref<const std::string&>());
  if (value.is_boolean()) return value ? "yes" : "no";
  if (value.is_number_unsigned()) return with_commas(value);
  if (!value.is_array()) return value.dump();
  std::string list;
  for (const Json& item : value) list += (list.empty() ? "" : ", ") + as_text(item);
  return list;
}

std::string as_table(const Json& facts) {
  constexpr std::string_view unit = "_bytes";
  std::string table;
  for (const auto& [key, value] : facts.items()) {
    const bool is_size = key.ends_with(unit);
    std::string label = key.substr(0, key.size() - (is_size ? unit.size() : 0));
    std::ranges::replace(label, '_', ' ');
    table += fmt::format("{:17}{}\n", label, is_size ? format_size(value) : as_text(value));
  }
  return table;
}

class Info final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare_source(options);
    options.group("Output");
    options.flag("--json", "Print JSON, not a table", json_);
  }

  int run() override {
    const Engine engine = model_.load();
    Json facts = describe(engine.model);
    for (const Kernels* kernels : usable_kernels()) facts["cpu_targets"].push_back(kernels->name);
    facts["cuda"] = built_with_cuda();
    facts["threads"] = engine.compute().threads;
    facts["version"] = ATTN_RUN_VERSION;
    json_ ? print_line(facts) : print(as_table(facts));
    return 0;
  }

 private:
  ModelOptions model_;
  bool json_ = false;
};

}  // namespace

const CommandEntry info_command{"info",
                                "Describe a model and this machine",
                                {"attn-run info -m m.bin", "attn-run info -m openai-community/gpt2 --json"},
                                make_command<Info>};

}  // namespace attn_run
