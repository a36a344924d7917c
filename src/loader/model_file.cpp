#include "model_file.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/utf8.h"
#include "attn_run/loader/loader.h"
#include "defaults.h"
#include "settings.h"

namespace attn_run {
namespace {

constexpr std::string_view format_name = "attn-run/model";
constexpr std::string_view format_version = "1";
constexpr std::string_view tokenizer_tensor = "tokenizer";  // sorts last, so its size need not be round

using Names = std::initializer_list<std::string_view>;

// What the "model" entry of the metadata holds: all that decides results, but for the tensors.
struct Description {
  Config config;
  GenerationDefaults defaults;
  PromptFormat format;
  std::string precision;
};

// Lists each stored field once, for a Writer or a Reader.
template <class Archive>
void transfer(Archive& archive, Description& description) {
  Config& config = description.config;
  archive("precision", description.precision);
  archive("family", config.family);
  archive("vocabulary", config.vocabulary);
  archive("context", config.context);
  archive("width", config.width);
  archive("ffn_width", config.ffn_width);
  archive("heads", config.attention.heads);
  archive("kv_heads", config.attention.kv_heads);
  archive("head_size", config.attention.head_size);
  archive("attention_scale", config.attention.scale);
  archive.list("layers", config.attention.layers, [](auto& entry, AttentionShape::Layer& layer) {
    entry("window", layer.window);
    entry("int8_cache", layer.int8);
  });
  archive.choice("wiring", config.wiring, {"norm_first", "norm_last", "parallel"});
  archive("norm_epsilon", config.norm_epsilon);
  archive.choice("activation", config.activation, {"none", "relu", "gelu_tanh", "gelu_erf", "silu"});
  archive("gated", config.gated);
  archive("embedding_scale", config.embedding_scale);
  archive("logit_cap", config.logit_cap);
  archive.choice("positions", config.positions, {"learned", "sinusoidal", "rotary"});
  archive.list("frequencies", config.frequencies, [](auto& entry, Frequencies& frequencies) {
    entry("values", frequencies.values);
    entry("amplitude", frequencies.amplitude);
  });

  archive("end_tokens", description.defaults.end_tokens);
  archive("temperature", description.defaults.temperature);
  archive("top_k", description.defaults.top_k);
  archive("top_p", description.defaults.top_p);
  archive("min_p", description.defaults.min_p);
  archive("repetition_penalty", description.defaults.repetition_penalty);
  archive("chat_template", description.format.chat_template);
  archive("special_tokens", description.format.special_tokens);
}

struct Writer {
  Json& object;

  template <class T>
  void operator()(const char* key, const T& value) {
    object[key] = value;
  }

  template <class Enum>
  void choice(const char* key, Enum value, Names names) {
    object[key] = names.begin()[static_cast<size_t>(value)];
  }

  template <class T, class Fields>
  void list(const char* key, std::vector<T>& items, Fields fields) {
    Json& entries = object[key] = Json::array();
    for (T& item : items) {
      Writer entry{entries.emplace_back()};
      fields(entry, item);
    }
  }
};

struct Reader {
  Settings settings;

  template <class T>
  void operator()(const char* key, T& value) {
    value = settings.need<T>(key);
  }

  void operator()(const char* key, float& value) { value = static_cast<float>(settings.need<double>(key)); }

  template <class T>
  void operator()(const char* key, std::vector<T>& values) {
    const auto wide =
        settings.need<std::vector<std::conditional_t<std::is_integral_v<T>, size_t, double>>>(key);
    values.assign(wide.begin(), wide.end());
  }

  void operator()(const char* key, std::map<std::string, std::string>& values) {
    if (!settings.child(key)) return;
    for (const auto& [name, value] : settings.raw(key)->items()) {
      if (value.is_string()) values[name] = value;
    }
  }

  template <class Enum>
  void choice(const char* key, Enum& value, Names names) {
    const auto* found = std::ranges::find(names, settings.need<std::string>(key));
    if (found == names.end()) settings.refuse(key, "what this version writes");
    value = static_cast<Enum>(found - names.begin());
  }

  template <class T, class Fields>
  void list(const char* key, std::vector<T>& items, Fields fields) {
    if (settings.raw(key) == nullptr) return;
    for (const Json& object : *settings.raw(key)) {
      Reader entry{Settings(object)};
      fields(entry, items.emplace_back());
    }
  }
};

std::string describe(const Model& model) {
  Description description{model.config(), model.defaults, model.prompts.format(), model.precision};
  Json object;
  Writer writer{object};
  transfer(writer, description);
  return object.dump();
}

Tensors all_tensors(const Model& model) {
  Tensors tensors = model.weights.store.tensors();
  const Bytes tables = model.tokenizer.tables();
  tensors[std::string(tokenizer_tensor)] = {DType::u8, {tables.size()}, tables};
  return tensors;
}

template <class Number, class... Base>
std::optional<Number> number_in(const Metadata& metadata, std::string_view key, Base... base) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  Number number{};
  const std::string& text = found->second;
  if (std::from_chars(text.data(), text.data() + text.size(), number, base...).ec != std::errc())
    fail("its {} is not a number", key);
  return number;
}

}  // namespace

bool is_model_file(const Safetensors& file) {
  const auto format = file.metadata.find("format");
  return format != file.metadata.end() && format->second == format_name;
}

Model read_model_file(Safetensors opened) {
  const auto file = std::make_shared<Safetensors>(std::move(opened));
  Metadata& metadata = file->metadata;
  if (metadata["version"] != format_version) {
    fail(
        "its format is version {}, but this attn-run reads version {}. Convert the model again, or upgrade "
        "attn-run.",
        printable(metadata["version"]), format_version);
  }
  const Json object = parse_json(metadata["model"]);
  Description description;
  Reader reader{Settings(object)};
  transfer(reader, description);
  description.config.family = printable(description.config.family);

  const auto tables = file->tensors.extract(std::string(tokenizer_tensor));
  if (!tables || reinterpret_cast<uintptr_t>(tables.mapped().bytes.data()) % 64 != 0)
    fail("its tokenizer is missing or not aligned");
  const Tokenizer tokenizer = Tokenizer::from_tables(tables.mapped().bytes, file);
  const size_t vocabulary = description.config.vocabulary;
  settle_defaults(description.defaults, tokenizer, description.format, vocabulary);
  return {.weights = Weights(description.config, TensorStore(std::move(file->tensors), file)),
          .tokenizer = tokenizer,
          .prompts = PromptBuilder(tokenizer, description.format, vocabulary),
          .defaults = description.defaults,
          .precision = printable(description.precision),
          .source = printable(metadata["source"]),
          .kl = number_in<double>(metadata, "kl"),
          .stored_hash = number_in<uint64_t>(metadata, "hash", 16)};
}

void save_model(const Model& model, OutputFile& out) {
  Metadata metadata{{"format", std::string(format_name)},
                    {"version", std::string(format_version)},
                    {"model", describe(model)},
                    {"hash", fmt::format("{:016x}", content_hash(model))},
                    {"source", show_stray_bytes(model.source)}};
  if (model.kl) metadata["kl"] = fmt::format("{:.3g}", *model.kl);
  write_safetensors(out, all_tensors(model), metadata);
}

uint64_t content_hash(const Model& model) {
  uint64_t hash = hash_text(describe(model));
  for (const auto& [name, tensor] : all_tensors(model))
    hash = hash_bytes(tensor.bytes, hash_text(name, hash));
  return hash;
}

}  // namespace attn_run
