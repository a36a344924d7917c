// Turns a base's checkpoint into the model that PEFT runs with an adapter on it.
//
// That is the model which was trained, and not always the one that merge_and_unload gives. Where the head is
// tied to the embedding, LoRA on one of them, or a copy of one in modules_to_save, leaves the other as it
// was, so they part. A resized embedding and trained tokens change both.
#include "adapter.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "attn_run/base/error.h"
#include "attn_run/base/team.h"
#include "attn_run/base/utf8.h"
#include "families.h"
#include "family_settings.h"
#include "lora.h"
#include "panels.h"
#include "tensor_places.h"
#include "text_half.h"

namespace attn_run {
namespace {

bool erase_part(std::string& name, std::string_view part) {
  const size_t at = name.find(part);
  if (at != std::string::npos) name.erase(at, part.size() - 1);
  return at != std::string::npos;
}

void add_tensor(std::string name, const Source& source, const AdapterSettings& settings,
                Adapter::Changes& changes) {
  using Module = Adapter::Module;
  constexpr std::pair<std::string_view, std::optional<Source> Module::*> parts[] = {
      {".lora_A.weight", &Module::a},
      {".lora_B.weight", &Module::b},
      {".lora_B.bias", &Module::b_bias},
      {".lora_embedding_A", &Module::a},
      {".lora_embedding_B", &Module::b},
      {".lora_magnitude_vector", &Module::magnitude},
      {".lora_magnitude_vector.weight", &Module::magnitude},
      {".token_adapter.trainable_tokens_delta", &Module::tokens}};
  for (const auto& [end, part] : parts) {
    if (!name.ends_with(end)) continue;
    Module& module = changes.modules[name.substr(0, name.size() - end.size())];
    module.*part = source;
    module.is_embedding |= end.starts_with(".lora_embedding");
    return;
  }
  // PEFT's wrappers keep the module that they wrap under one of these names.
  erase_part(name, ".token_adapter.");
  const bool is_original = erase_part(name, ".base_layer.") || erase_part(name, ".original_module.");
  const bool is_copy = !is_original && (erase_part(name, ".modules_to_save.default.") ||
                                        erase_part(name, ".modules_to_save.") ||
                                        settings.has_own_copy(name.substr(0, name.rfind('.'))));
  (is_copy ? changes.copies : changes.shared)[name] = source;
}

class Merger {
 public:
  Merger(const AdapterSettings& settings, const Architecture& architecture, Checkpoint& checkpoint)
      : settings_(settings), checkpoint_(checkpoint), places_(architecture, checkpoint) {}

  void apply(const Adapter::Changes& changes, const Compute& compute) {
    replace_tensors(changes);
    replace_tokens(changes);
    std::vector<std::pair<Source*, LowRankUpdate>> updates;
    std::set<const Source*> updated;
    for (const auto& [name, module] : changes.modules) {
      if (!module.a && !module.b && !module.b_bias && !module.magnitude) continue;
      Source& matrix = matrix_of(name);
      if (!updated.insert(&matrix).second) fail("the adapter has two updates for {}", printable(name));
      updates.emplace_back(&matrix, update_of(name, module, matrix));
      if (module.b_bias) add_bias(name, *module.b_bias, *module.b);
    }
    parallel_for(compute.threads, updates.size(), [&](size_t i) {
      *updates[i].first = merged_source(*updates[i].first, updates[i].second, *compute.kernels);
    });
  }

 private:
  // The places that share the tensor's values, its own among them; none if it is tied to nothing. A
  // checkpoint may store them as one, so this gives each an entry that can change by itself.
  std::vector<std::string> untie(const std::string& name) {
    if (!places_.is_table(name)) return {};
    if (!tied_) {
      tied_ = places_.tied();
      const auto stored =
          std::ranges::find_if(*tied_, [&](const std::string& place) { return checkpoint_.contains(place); });
      if (stored == tied_->end()) fail("the base has no embedding");
      for (const std::string& place : *tied_) checkpoint_.try_emplace(place, checkpoint_.at(*stored));
    }
    return std::ranges::count(*tied_, places_.of(name)) > 0 ? *tied_ : std::vector<std::string>();
  }

  void replace_tensors(const Adapter::Changes& changes) {
    for (const auto& [name, source] : changes.shared) {
      for (const std::string& place : untie(name)) checkpoint_[place] = source;
    }
    for (const Checkpoint* tensors : {&changes.shared, &changes.copies}) {
      for (const auto& [name, source] : *tensors) {
        // A new weight with no place is refused when the checkpoint is packed, but nothing else is.
        const std::string weight = name.substr(0, name.rfind('.')) + ".weight";
        const bool has_place =
            checkpoint_.contains(places_.of(name)) || name == weight ||
            (name.ends_with(".bias") && (changes.shared.contains(weight) || changes.copies.contains(weight)));
        if (!has_place) fail("the adapter's tensor {} has no place in the base", printable(name));
        untie(name);
        checkpoint_[places_.of(name)] = source;
      }
    }
  }

  void replace_tokens(const Adapter::Changes& changes) {
    std::map<std::string, std::string> trained_as;  // by place: the module whose tokens go there
    for (const auto& [name, module] : changes.modules) {
      if (!module.tokens) continue;
      matrix_of(name);
      const std::string weight = name + ".weight";
      trained_as[places_.of(weight)] = name;
      if (!places_.is_embedding(weight)) continue;
      for (const std::string& place : untie(weight)) trained_as.try_emplace(place, name);
    }
    for (const auto& [place, name] : trained_as) {
      Source& table = checkpoint_.at(place);
      const std::vector<size_t>& ids = settings_.trained_tokens(name);
      const Source& tokens = *changes.modules.at(name).tokens;
      check_matrix(place, table);
      check_shape(name, "trainable_tokens_delta", tokens, {ids.size(), table.shape[1]});
      std::set<size_t> added(ids.begin(), ids.end());
      std::erase_if(added, [&](size_t id) { return id < table.shape[0]; });
      const size_t rows = table.shape[0] + added.size();
      if (!added.empty() && *added.rbegin() >= rows) {
        fail(
            "the adapter trains token {}, but the base has {} tokens, and the adapter lacks some of those "
            "between.\nSave it from PEFT with save_embedding_layers=True.",
            *added.rbegin(), table.shape[0]);
      }
      table = with_rows_replaced(table, rows, ids, tokens);
    }
  }

  static void check_matrix(const std::string& name, const Source& matrix) {
    if (matrix.shape.size() != 2 || !is_float(matrix.type) || std::ranges::count(matrix.shape, 0) > 0) {
      fail("the adapter changes {}, which is {} {} and not a matrix of floats", printable(name),
           name_of(matrix.type), format_shape(matrix.shape));
    }
  }

  static void check_shape(const std::string& module, std::string_view part, const Source& source,
                          const std::vector<size_t>& shape) {
    if (source.shape == shape) return;
    fail(
        "{} of {} is {}, but the base and adapter_config.json need {}.\nWas the adapter trained on this "
        "base?",
        part, printable(module), format_shape(source.shape), format_shape(shape));
  }

  Source& matrix_of(const std::string& module) {
    const std::string name = module + ".weight";
    untie(name);
    const auto found = checkpoint_.find(places_.of(name));
    if (found == checkpoint_.end())
      fail("the adapter changes {}, which the base lacks.\nWas it trained on this base?", printable(module));
    check_matrix(name, found->second);
    return found->second;
  }

  LowRankUpdate update_of(const std::string& name, const Adapter::Module& module,
                          const Source& matrix) const {
    if (!module.a || !module.b) fail("{} has no lora_{}", printable(name), module.a ? "B" : "A");
    // PEFT takes a head that is tied to a target out of the list.
    if (settings_.leaves_out(name) && !places_.is_table(name + ".weight")) {
      fail(
          "the adapter has tensors for {}, which target_modules leaves out, so PEFT would ignore them.\n"
          "Add it to that list in adapter_config.json, or save the adapter again from PEFT.",
          printable(name));
    }
    if (module.magnitude.has_value() != settings_.is_dora()) {
      fail("use_dora is {}, but {} has {} lora_magnitude_vector", settings_.is_dora(), printable(name),
           module.magnitude ? "a" : "no");
    }
    // As in PEFT, the kind of module decides this, whatever fan_in_fan_out says.
    const bool inputs_first = module.is_embedding || places_.is_inputs_first(name);
    const size_t inputs = matrix.shape[inputs_first ? 0 : 1];
    const size_t outputs = matrix.shape[inputs_first ? 1 : 0];
    const size_t rank = settings_.rank(name);
    check_shape(name, "lora_A", *module.a, {rank, inputs});
    check_shape(name, "lora_B", *module.b, {outputs, rank});
    if (module.magnitude) check_shape(name, "lora_magnitude_vector", *module.magnitude, {outputs});
    return {&*module.a, &*module.b, module.magnitude ? &*module.magnitude : nullptr, settings_.scale(name),
            inputs_first};
  }

  void add_bias(const std::string& module, const Source& added, const Source& b) {
    check_shape(module, "lora_B.bias", added, {b.shape[0]});
    const std::string weight = places_.of(module + ".weight");
    const std::string place = places_.of(weight.substr(0, weight.rfind('.')) + ".bias");
    std::vector<float> bias(b.shape[0]);
    if (const auto found = checkpoint_.find(place); found != checkpoint_.end()) {
      if (found->second.shape != std::vector<size_t>{1, bias.size()})  // as BART's for its logits
        check_shape(module, "the bias", found->second, added.shape);
      if (!is_float(found->second.type)) return;  // packing refuses it
      bias = read_floats(found->second);
    }
    const float scale = settings_.scale(module);
    const std::vector<float> values = read_floats(added);
    for (size_t i = 0; i < bias.size(); ++i) bias[i] += scale * values[i];
    checkpoint_[place] = floats_source(std::move(bias));
  }

  const AdapterSettings& settings_;
  Checkpoint& checkpoint_;
  TensorPlaces places_;
  std::optional<std::vector<std::string>> tied_;  // found when first needed, since that may read them
};

}  // namespace

Adapter::Adapter(const FolderFiles& folder)
    : settings_(folder.settings_file("adapter_config.json").read([](const JsonObject& settings) {
        return AdapterSettings(settings);
      })) {
  const std::string file = "adapter_model.safetensors";
  if (!folder.has(file) && folder.has("adapter_model.bin")) {
    fail(
        "{} has its weights only as adapter_model.bin, a pickle, which attn-run does not open.\nSave them as "
        "safetensors with PEFT: AutoPeftModelForCausalLM.from_pretrained(M).save_pretrained(M).",
        folder.name());
  }
  folder.require(file, "If the adapter is merged into weights beside it, remove adapter_config.json.");
  const Checkpoint tensors = folder.tensors({file});
  if (tensors.empty()) fail("{}/{} holds no tensors. Save the adapter again.", folder.name(), file);
  for (const auto& [name, source] : tensors) {
    if (!is_float(source.type)) {
      fail("{}: tensor {} is {}, but must be F32, F16 or BF16", folder.name(), printable(name),
           name_of(source.type));
    }
    constexpr std::string_view wrapper = "base_model.model.";
    const std::string plain = name.substr(name.starts_with(wrapper) ? wrapper.size() : 0);
    if (text_name(plain)) add_tensor(plain, source, settings_, changes_);
  }
}

Architecture Adapter::architecture_from(const SettingsFile& base_config) const {
  SettingsFile config = base_config;
  if (settings_.classifies()) config.json["architectures"] = {"ForSequenceClassification"};
  Architecture architecture = config.read(read_architecture);
  const Checkpoint none;
  const TensorPlaces places(architecture, none);
  size_t& vocabulary = architecture.config.vocabulary;
  for (const Checkpoint* tensors : {&changes_.shared, &changes_.copies}) {
    for (const auto& [name, source] : *tensors) {
      if (source.shape.size() != 2) continue;
      if (places.is_table(name)) {
        vocabulary = source.shape[0];
      } else if (places.is_head(name) && architecture.config.head == Head::labels) {
        set_label_count(architecture.config, source.shape[0]);
      }
    }
  }
  for (const auto& [name, module] : changes_.modules) {
    if (!module.tokens || !places.is_table(name + ".weight")) continue;
    for (const size_t id : settings_.trained_tokens(name)) vocabulary = std::max(vocabulary, id + 1);
  }
  check_config(architecture.config);
  return architecture;
}

void Adapter::apply(const Architecture& architecture, Checkpoint& checkpoint, const Compute& compute) const {
  Merger(settings_, architecture, checkpoint).apply(changes_, compute);
}

}  // namespace attn_run
