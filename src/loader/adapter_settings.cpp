#include "adapter_settings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

constexpr size_t max_rank = 4096;
constexpr size_t max_patterns = 4096;

[[noreturn]] void refuse_kind(std::string_view key, const Json& value) {
  fail(
      "{} is {}, but attn-run applies only LoRA, rsLoRA and DoRA.\nIf PEFT can merge this kind, give the "
      "folder "
      "that merge_and_unload().save_pretrained(FOLDER) writes.",
      printable(key), excerpt(value));
}

// PEFT turns each variant of LoRA on with a key use_NAME or NAME_config, so one that is newer than this list
// is refused too.
void refuse_variants(const JsonObject& settings) {
  constexpr std::array<std::string_view, 9> understood{"use_rslora",     "use_dora",        "eva_config",
                                                       "loftq_config",   "corda_config",    "astra_config",
                                                       "lora_ga_config", "megatron_config", "runtime_config"};
  constexpr std::array<std::string_view, 3> others{"alora_invocation_tokens", "layer_replication",
                                                   "target_parameters"};
  for (const auto& [key, value] : settings.json().items()) {
    const bool is_variant =
        key.starts_with("use_") || key.ends_with("_config") || std::ranges::count(others, key) > 0;
    if (is_variant && !value.empty() && value != false && std::ranges::count(understood, key) == 0)
      refuse_kind(key, value);
  }
}

// PiSSA, OLoRA, CorDA, LoftQ and others move a part of the base's weights into the adapter before training.
void refuse_changed_base(const JsonObject& settings) {
  const Json* start = settings.raw("init_lora_weights");
  if (start == nullptr || start->is_boolean()) return;
  for (const char* harmless : {"gaussian", "Gaussian", "eva", "orthogonal", "mica", "nora"}) {
    if (*start == harmless) return;
  }
  fail(
      "init_lora_weights is {}, which changed the base's weights before training.\nSave it from PEFT as a "
      "plain "
      "LoRA, with path_initial_model_for_weight_conversion, or as a whole model after merge_and_unload().",
      excerpt(*start));
}

// Without a task, PEFT names the class that was trained.
bool is_for_classifying(const JsonObject& settings) {
  const auto mapping = settings.child("auto_mapping");
  const auto task =
      settings.get("task_type", mapping ? mapping->get<std::string>("base_model_class", "") : "");
  for (const char* other :
       {"TOKEN_CLS", "QUESTION_ANS", "ForTokenClassification", "ForQuestionAnswering", "ForMultipleChoice"}) {
    if (task.ends_with(other))
      fail("the adapter is for {}, but attn-run only generates, embeds and classifies whole texts",
           excerpt(task));
  }
  return task == "SEQ_CLS" || task.ends_with("ForSequenceClassification");
}

}  // namespace

template <class T>
AdapterSettings::PerModule AdapterSettings::PerModule::read(const JsonObject& settings, std::string_view key,
                                                            std::string_view patterns_key) {
  PerModule values{static_cast<double>(settings.get<T>(key, 8))};
  const auto patterns = settings.child(patterns_key);
  if (!patterns) return values;
  if (patterns->json().size() > max_patterns) {
    fail("{} has {} entries, but the limit is {}", patterns_key, with_commas(patterns->json().size()),
         with_commas(max_patterns));
  }
  for (const auto& item : patterns->json().items()) {
    const std::string regex = fmt::format(R"(\A(.*\.)?({})\z)", item.key());
    values.exceptions.emplace_back(in_context(patterns_key, [&] { return text::Pattern::regex(regex); }),
                                   patterns->need<T>(item.key()));
  }
  return values;
}

double AdapterSettings::PerModule::of(const std::string& module) const {
  for (const auto& [pattern, value] : exceptions) {
    bool matches = false;
    pattern.for_each_match(module, [&](Range /*match*/) { matches = true; });
    if (matches) return value;
  }
  return usual;
}

AdapterSettings::AdapterSettings(const JsonObject& settings)
    : rank_stabilized_(settings.get("use_rslora", false)), dora_(settings.get("use_dora", false)) {
  if (const auto type = settings.need<std::string>("peft_type"); type != "LORA")
    refuse_kind("peft_type", type);
  refuse_variants(settings);
  refuse_changed_base(settings);
  classifies_ = is_for_classifying(settings);
  rank_ = PerModule::read<size_t>(settings, "r", "rank_pattern");
  alpha_ = PerModule::read<double>(settings, "lora_alpha", "alpha_pattern");
  if (const Json* targets = settings.raw("target_modules"); targets != nullptr && targets->is_array())
    targets_ = settings.need<std::vector<std::string>>("target_modules");
  copied_modules_ = settings.get<std::vector<std::string>>("modules_to_save", {});

  constexpr std::string_view tokens_key = "trainable_token_indices";
  const Json* tokens = settings.raw(tokens_key);
  if (tokens != nullptr && tokens->is_object()) {
    for (const auto& item : tokens->items())
      trained_tokens_.emplace_back(item.key(),
                                   settings.need_child(tokens_key).need<std::vector<size_t>>(item.key()));
  } else if (tokens != nullptr) {
    trained_tokens_.emplace_back("", settings.need<std::vector<size_t>>(tokens_key));
  }
}

size_t AdapterSettings::rank(const std::string& module) const {
  const auto rank = static_cast<size_t>(rank_.of(module));
  if (rank == 0 || rank > max_rank)
    fail("the rank of {} is {}, but must be from 1 to {}", printable(module), rank, with_commas(max_rank));
  return rank;
}

float AdapterSettings::scale(const std::string& module) const {
  const auto divisor = static_cast<double>(rank(module));
  return static_cast<float>(alpha_.of(module) / (rank_stabilized_ ? std::sqrt(divisor) : divisor));
}

bool AdapterSettings::leaves_out(const std::string& module) const {
  const auto names_it = [&](const std::string& end) { return module == end || module.ends_with("." + end); };
  return !targets_.empty() && std::ranges::none_of(targets_, names_it);
}

bool AdapterSettings::has_own_copy(const std::string& module) const {
  return std::ranges::any_of(copied_modules_, [&](const std::string& end) { return module.ends_with(end); });
}

const std::vector<size_t>& AdapterSettings::trained_tokens(const std::string& module) const {
  for (const auto& [end, tokens] : trained_tokens_) {
    if (module.ends_with(end)) return tokens;
  }
  // A tied head may repeat the embedding's tensor.
  if (trained_tokens_.size() == 1) return trained_tokens_.front().second;
  fail("the adapter has trained tokens for {}, but trainable_token_indices does not say which",
       printable(module));
}

}  // namespace attn_run
