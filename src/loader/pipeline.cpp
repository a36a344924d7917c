// sentence-transformers decides what its files mean. A module or a setting that would change the vector, and
// that we lack, is refused by name: to pass over it would give a vector that looks right and is not.
#include "attn_run/loader/pipeline.h"

#include <algorithm>
#include <array>
#include <set>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/utf8.h"
#include "family_settings.h"
#include "pipeline_files.h"

namespace attn_run {
namespace {

// In the order of the enum: each mode's name, and the flag that older files have in its place.
constexpr auto pooling_names = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"cls", "pooling_mode_cls_token"},
    {"max", "pooling_mode_max_tokens"},
    {"mean", "pooling_mode_mean_tokens"},
    {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
    {"weightedmean", "pooling_mode_weightedmean_tokens"},
    {"lasttoken", "pooling_mode_lasttoken"},
});

std::vector<Pooling> read_pooling(const JsonObject& settings) {
  std::vector<Pooling> modes;
  if (const Json* named = settings.raw("pooling_mode")) {
    // One name is a list of itself.
    for (const Json& name : *named) {
      const auto* found =
          std::ranges::find_if(pooling_names, [&](const auto& mode) { return name == mode.first; });
      if (found == pooling_names.end() || modes.size() == pooling_names.size())
        settings.refuse("pooling_mode", "cls, max, mean, mean_sqrt_len_tokens, weightedmean and lasttoken");
      modes.push_back(static_cast<Pooling>(found - pooling_names.begin()));
    }
  } else {
    for (size_t i = 0; i < pooling_names.size(); ++i) {
      if (settings.get(pooling_names[i].second, false)) modes.push_back(static_cast<Pooling>(i));
    }
  }
  return modes.empty() ? std::vector{Pooling::mean} : modes;
}

// From a class of PyTorch's, such as torch.nn.modules.activation.Tanh.
std::optional<Nonlinearity> read_nonlinearity(const JsonObject& settings, std::string_view key) {
  constexpr auto names =
      std::to_array<std::string_view>({"Identity", "Tanh", "Sigmoid", "ReLU", "GELU", "SiLU"});
  const std::optional<std::string> path = settings.find<std::string>(key);
  if (!path) return std::nullopt;
  const auto* found = std::ranges::find(names, path->substr(path->rfind('.') + 1));
  if (found == names.end() || !path->starts_with("torch."))
    settings.refuse(key, "PyTorch's Identity, Tanh, Sigmoid, ReLU, GELU and SiLU");
  return static_cast<Nonlinearity>(found - names.begin());
}

std::optional<Nonlinearity> read_score_function(const JsonObject& settings, std::string_view key) {
  const std::optional<Nonlinearity> function = read_nonlinearity(settings, key);
  if (function > Nonlinearity::sigmoid) settings.refuse(key, "PyTorch's Identity, Tanh and Sigmoid");
  return function;
}

// Any other argument of transformers' could make it another model.
void check_arguments(const JsonObject& settings) {
  constexpr auto harmless = std::to_array<std::string_view>(
      {"model_max_length", "padding_side", "dtype", "torch_dtype", "attn_implementation", "add_pooling_layer",
       "use_cache", "trust_remote_code"});
  for (const char* key : {"model_args", "model_kwargs", "tokenizer_args", "processor_kwargs", "config_args",
                          "config_kwargs", "processing_kwargs"}) {
    const std::optional<JsonObject> arguments = settings.child(key);
    if (!arguments) continue;
    for (const auto& [name, value] : arguments->json().items()) {
      if (std::ranges::count(harmless, name) == 0) fail("attn-run cannot apply {}.{}", key, printable(name));
    }
  }
}

std::vector<std::string> distinct_labels(std::vector<std::string> labels) {
  std::set<std::string> taken;
  for (size_t id = 0; id < labels.size(); ++id) {
    while (!taken.insert(labels[id]).second) labels[id] += fmt::format(" ({})", id);
  }
  return labels;
}

Json gathered_files(const Model& model) {
  return model.pipeline.empty() ? Json::object() : parse_json(model.pipeline);
}

// Such a model opens without its head, so that it can embed and show its attention.
void refuse_other_head(const Model& model) {
  const Json files = gathered_files(model);
  const std::optional<JsonObject> config = JsonObject(files).child("config");
  const std::string kind = config ? class_name(*config) : "";
  for (const char* other : {"TokenClassification", "QuestionAnswering", "MultipleChoice"}) {
    if (!kind.ends_with(other)) continue;
    fail_usage(
        "{} is a {}, whose head attn-run does not run. It classifies only whole texts and pairs: use a model "
        "that is ...ForSequenceClassification.",
        printable(model.name), printable(kind));
  }
}

void check_task(const Model& model, TextTask task) {
  const std::string name = printable(model.name);
  const bool has_labels = model.config().head == Head::labels;
  if (task == TextTask::embed ? embeds(model) : has_labels) return;
  refuse_other_head(model);
  if (task == TextTask::classify && embeds(model))
    fail_usage("{} has no head that classifies or reranks. Use embed, or a model that was trained on labels.",
               name);
  if (task == TextTask::classify)
    fail_usage(
        "{} writes text, and has no head that classifies. Use generate or batch, with `choices` for each "
        "label.",
        name);
  if (has_labels) fail_usage("{} classifies or reranks, and was not trained to embed. Use classify.", name);
  const Json files = gathered_files(model);
  if (const auto fault = JsonObject(files).find<std::string>("fault"))
    fail("{} cannot embed: {}", name, printable_except("\n", *fault));
  fail_usage(
      "{} writes text, and {}. Use generate, or an embedding model such as "
      "sentence-transformers/all-MiniLM-L6-v2.",
      name,
      model.config().is_encoder_decoder() ? "attn-run does not embed with an encoder-decoder"
                                          : "has no modules.json to say how it would embed");
}

// A classifier that was trained from an embedding model may still have that model's files.
Json files_for(const Model& model, TextTask task) {
  Json files = gathered_files(model);
  if (task == TextTask::embed || !embeds(model)) return files;
  for (const char* key : {"modules", "settings"}) files.erase(key);
  return files;
}

class PipelineReader {
 public:
  PipelineReader(const Model& model, TextTask task)
      : model_(model),
        config_(model.config()),
        task_(task),
        json_(files_for(model, task)),
        files_(json_),
        modules_(files_.raw("modules") != nullptr ? files_.need_list("modules") : std::span<const Json>()) {}

  Pipeline read() {
    pipeline_.max_length = config_.context;
    // A tokenizer without a limit records 1e30.
    const auto limit = static_cast<double>(config_.context);
    if (const double length = files_.get("model_max_length", limit); length >= 1 && length < limit)
      pipeline_.max_length = static_cast<size_t>(length);
    pipeline_.dimensions = config_.width;
    pipeline_.state_scale = static_cast<float>(files_.get("state_scale", 1.0));
    for (size_t index = 0; index < modules_.size(); ++index) read_module(index);
    if (task_ == TextTask::classify) read_problem();
    if (task_ == TextTask::embed && pipeline_.pooling.empty()) {
      if (!modules_.empty()) fail("modules.json has no Pooling, so the model gives no one vector for a text");
      pipeline_.pooling = {Pooling::mean};
    }
    if (const auto settings = files_.child("settings"))
      in_context("config_sentence_transformers.json", [&] { read_settings(*settings); });
    return std::move(pipeline_);
  }

 private:
  void read_module(size_t index) {
    const JsonObject module(modules_[index]);
    const auto type = module.need<std::string>("type");
    const std::string path = printable(module.need<std::string>("path"));
    const auto with_settings = [&](auto use) {
      const std::string file = type == "Transformer" ? "sentence_bert_config.json" : path + "/config.json";
      if (!module.child("config")) fail("{} is missing. Download the model's folders too.", file);
      in_context(file, [&] { use(*module.child("config")); });
    };
    const bool is_pooled = !pipeline_.pooling.empty();
    if (type == "Transformer" && index == 0 && path.empty()) {
      with_settings([&](const JsonObject& settings) { read_transformer(settings); });
    } else if (type == "Pooling" && index > 0 && !is_pooled && task_ == TextTask::embed) {
      with_settings([&](const JsonObject& settings) { read_pooler(settings); });
    } else if ((type == "Dense" || type == "LayerNorm") && is_pooled) {
      with_settings([&](const JsonObject& settings) {
        type == "Dense" ? read_dense(settings, index) : read_layer_norm(settings, index);
      });
    } else if (type == "Normalize" && is_pooled) {
      pipeline_.modules.push_back({VectorModule::Kind::normalize, pipeline_.dimensions});
    } else if (type != "Dropout") {
      fail(
          "modules.json has {} as module {}. attn-run runs a Transformer, then Pooling, then Dense, "
          "LayerNorm "
          "and Normalize.",
          excerpt(type), index);
    }
  }

  void read_transformer(const JsonObject& settings) {
    settings.allow_only("transformer_task",
                        task_ == TextTask::embed ? "feature-extraction" : "sequence-classification");
    settings.allow_only("module_output_name", task_ == TextTask::embed ? "token_embeddings" : "scores");
    check_arguments(settings);
    std::optional<size_t> length = settings.find<size_t>("max_seq_length");
    for (const char* key : {"processor_kwargs", "tokenizer_args"}) {
      const std::optional<JsonObject> arguments = settings.child(key);
      if (arguments && arguments->raw("model_max_length") != nullptr)
        length = arguments->need<size_t>("model_max_length");
    }
    if (length) pipeline_.max_length = std::min(*length, config_.context);
    const std::optional<JsonObject> modalities = settings.child("modality_config");
    if (!modalities) return;
    pipeline_.is_chat = modalities->mentions("message");
    const JsonObject used = modalities->need_child(pipeline_.is_chat ? "message" : "text");
    used.allow_only("method_output_name", task_ == TextTask::embed ? "last_hidden_state" : "logits");
    used.allow_only("format", "flat");
  }

  void read_pooler(const JsonObject& settings) {
    pipeline_.pooling = read_pooling(settings);
    pipeline_.pools_prompt = settings.get("include_prompt", true);
    pipeline_.dimensions = config_.width * pipeline_.pooling.size();
  }

  void check_input(const JsonObject& settings, std::string_view key, const std::string& tensor) const {
    if (const auto size = settings.need<size_t>(key); size != pipeline_.dimensions)
      fail("{} is {}, but the module before it gives {}", key, size, pipeline_.dimensions);
    if (model_.weights.store.has(tensor)) return;
    fail(
        "there is no model.safetensors beside it. If the weights are a pickle, save them again: "
        "SentenceTransformer(M).save(FOLDER).");
  }

  void read_dense(const JsonObject& settings, size_t index) {
    settings.allow_only("module_input_name", "sentence_embedding");
    settings.allow_only("module_output_name", "sentence_embedding");
    check_input(settings, "in_features", module_tensor(index, "linear.panels"));
    const size_t inputs = pipeline_.dimensions;
    const size_t outputs = pipeline_.dimensions = settings.need<size_t>("out_features");
    const auto matrix = [&](std::string_view name) {
      const Linear linear = model_.weights.store.linear(module_tensor(index, name), inputs, outputs);
      if (linear.format != PanelFormat::f32) fail("its matrix is not of floats. Convert the model again.");
      return linear;
    };
    VectorModule dense{VectorModule::Kind::dense, outputs, matrix("linear"),
                       read_nonlinearity(settings, "activation_function").value_or(Nonlinearity::tanh),
                       settings.get("use_residual", false)};
    if (dense.adds_input && inputs != outputs) dense.residual = matrix("residual");
    pipeline_.modules.push_back(dense);
  }

  void read_layer_norm(const JsonObject& settings, size_t index) {
    check_input(settings, "dimension", module_tensor(index, "norm.weight"));
    const size_t size = pipeline_.dimensions;
    const auto floats = [&](std::string_view name) {
      return model_.weights.store.floats(module_tensor(index, name), padded(size));
    };
    pipeline_.modules.push_back({.kind = VectorModule::Kind::layer_norm,
                                 .outputs = size,
                                 .norm = {size, 1e-5F, floats("norm.weight"), floats("norm.bias")}});
  }

  void read_problem() {
    pipeline_.labels = distinct_labels(config_.labels);
    const Json none = Json::object();
    const JsonObject settings = files_.child("config").value_or(JsonObject(none));
    const auto problem = settings.get<std::string>("problem_type", "");
    const bool is_one = config_.labels.size() == 1;
    if (problem == "multi_label_classification") pipeline_.problem = Problem::multi_label;
    if (problem == "regression" || is_one) pipeline_.problem = Problem::regression;
    if (const Json* id = settings.raw("pad_token_id"); id != nullptr && id->is_number_unsigned())
      pipeline_.padding = id->get<TokenId>();
    // Only sentence-transformers' CrossEncoder saves these with a classifier.
    pipeline_.needs_pair = !modules_.empty() || settings.mentions("sentence_transformers") ||
                           settings.mentions("sbert_ce_default_activation_function");
    if (!is_one) return;
    std::optional<Nonlinearity> named = read_score_function(settings, "sbert_ce_default_activation_function");
    if (const auto own = settings.child("sentence_transformers"); own && own->raw("activation_fn") != nullptr)
      named = read_score_function(*own, "activation_fn");
    pipeline_.activation =
        named.value_or(problem == "regression" ? Nonlinearity::identity : Nonlinearity::sigmoid);
  }

  void read_settings(const JsonObject& settings) {
    if (const std::optional<JsonObject> prompts = settings.child("prompts")) {
      for (const auto& [name, text] : prompts->json().items()) {
        if (!text.is_string() && !text.is_null()) prompts->refuse(name, "a text");
        pipeline_.prompts[name] = text.is_null() ? "" : text.get<std::string>();
      }
    }
    if (const auto name = settings.find<std::string>("default_prompt_name")) {
      if (!pipeline_.prompts.contains(*name)) settings.refuse("default_prompt_name", "the names in prompts");
      pipeline_.default_prompt = pipeline_.prompts[*name];
    }
    if (const size_t kept = settings.get<size_t>("truncate_dim", 0); kept > 0)
      pipeline_.dimensions = std::min(pipeline_.dimensions, kept);
    if (task_ == TextTask::classify && config_.labels.size() == 1)
      pipeline_.activation = read_score_function(settings, "activation_fn").value_or(pipeline_.activation);
  }

  const Model& model_;
  const Config& config_;
  TextTask task_;
  Json json_;
  JsonObject files_;
  std::span<const Json> modules_;
  Pipeline pipeline_;
};

}  // namespace

bool embeds(const Model& model) {
  const Json files = gathered_files(model);
  const Json* modules = find_field(files, "modules");
  // A reranker's one module is its Transformer.
  if (model.config().head == Head::labels) return modules != nullptr && modules->size() > 1;
  return modules != nullptr || !writes_text(model.config());
}

Pipeline read_pipeline(const Model& model, TextTask task) {
  check_task(model, task);
  return in_context(printable(model.name), [&] { return PipelineReader(model, task).read(); });
}

uint64_t pipeline_hash(const Model& model) {
  uint64_t hash = hash_text(model.pipeline);
  for (const auto& [name, tensor] : model.weights.store.tensors()) {
    if (name.starts_with(module_prefix)) hash = hash_bytes(tensor.bytes, hash);
  }
  return hash;
}

}  // namespace attn_run
