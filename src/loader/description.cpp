#include "description.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <type_traits>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"

namespace attn_run {
namespace {

using Names = std::initializer_list<std::string_view>;

// Lists each stored field once, for a Writer or a Reader. Give a new field to `optional`, which leaves it out
// at its default. A model that does not use it then keeps its text, and so the hash that result files hold.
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
    entry.optional("bidirectional", layer.bidirectional);
    entry.optional("rotary", layer.rotary, true);
    entry.optional_choice("mixer", layer.mixer, {"attention", "convolution", "delta"});
  });
  archive.choice("wiring", config.wiring, {"norm_first", "norm_last", "parallel"});
  archive("norm_epsilon", config.norm_epsilon);
  const Names activations{"none", "relu", "gelu_tanh", "gelu_erf", "silu", "tanh", "sigmoid"};
  archive.choice("activation", config.activation, activations);
  archive("gated", config.gated);
  archive("embedding_scale", config.embedding_scale);
  archive("logit_cap", config.logit_cap);
  archive.choice("positions", config.positions, {"learned", "sinusoidal", "rotary", "none"});
  archive.list("frequencies", config.frequencies, [](auto& entry, Frequencies& frequencies) {
    entry("values", frequencies.values);
    entry("amplitude", frequencies.amplitude);
    entry.optional("long_values", frequencies.long_values);
    entry.optional("short_length", frequencies.short_length);
  });

  archive("end_tokens", description.defaults.end_tokens);
  archive("temperature", description.defaults.temperature);
  archive("top_k", description.defaults.top_k);
  archive("top_p", description.defaults.top_p);
  archive("min_p", description.defaults.min_p);
  archive("repetition_penalty", description.defaults.repetition_penalty);
  archive("chat_template", description.format.chat_template);
  archive("special_tokens", description.format.special_tokens);
  archive.optional("score_cap", config.attention.score_cap);
  archive.optional("narrow_heads", config.attention.narrow_heads);
  archive.optional("gated_attention", config.gated_attention);
  archive.optional("taps", config.state.taps);
  archive.optional("state_key_heads", config.state.key_heads);
  archive.optional("state_value_heads", config.state.value_heads);
  archive.optional("state_key_size", config.state.key_size);
  archive.optional("state_value_size", config.state.value_size);
  archive.optional("state_interleaved", config.state.interleaved);
  archive.optional("branch_scale", config.branch_scale, 1.F);
  archive.optional("token_types", config.token_types);
  archive.optional("padding_token", config.padding_token, SIZE_MAX);
  archive.optional("bias_reach", config.bias_reach);
  archive.optional_choice("head", config.head, {"tokens", "labels", "none"});
  archive.optional_choice("transform", config.transform, activations);
  archive.optional("labels", config.labels);
  archive.optional("formats", description.formats);
  archive.optional("decoding_rules", description.defaults.decoding_rules);
  archive.optional("tool_template", description.format.tool_template);
  archive.optional("pipeline", description.pipeline);
}

struct Writer {
  Json& object;

  template <class T>
  void operator()(const char* key, const T& value) {
    object[key] = value;
  }

  template <class T>
  void optional(const char* key, const T& value, const T& usual = {}) {
    if (value != usual) (*this)(key, value);
  }
  template <class Enum>
  void choice(const char* key, Enum value, Names names) {
    object[key] = names.begin()[static_cast<size_t>(value)];
  }
  template <class Enum>
  void optional_choice(const char* key, Enum value, Names names) {
    if (value != Enum{}) choice(key, value, names);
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

class Reader {
 public:
  explicit Reader(const Json& object) : object_(object), settings_(object) {}

  template <class T>
  void operator()(const char* key, T& value) {
    known_.insert(key);
    read(key, value);
  }
  template <class T>
  void optional(const char* key, T& value, const T& usual = {}) {
    value = usual;
    if (settings_.mentions(key)) (*this)(key, value);
  }
  template <class Enum>
  void choice(const char* key, Enum& value, Names names) {
    std::string name;
    (*this)(key, name);
    const auto* found = std::ranges::find(names, name);
    if (found == names.end()) refuse_as_newer(fmt::format("the {} {}", key, excerpt(name)));
    value = static_cast<Enum>(found - names.begin());
  }
  template <class Enum>
  void optional_choice(const char* key, Enum& value, Names names) {
    if (settings_.mentions(key)) choice(key, value, names);
  }
  template <class T, class Fields>
  void list(const char* key, std::vector<T>& items, Fields fields) {
    known_.insert(key);
    if (settings_.raw(key) == nullptr) return;
    for (const Json& object : *settings_.raw(key)) {
      Reader entry(object);
      fields(entry, items.emplace_back());
      entry.finish();
    }
  }

  void finish() const {
    for (const auto& [key, value] : object_.items()) {
      if (!known_.contains(key)) refuse_as_newer("the setting " + excerpt(key));
    }
  }

 private:
  [[noreturn]] static void refuse_as_newer(const std::string& what) {
    fail("it has {}, so it was made by a newer attn-run. Upgrade attn-run, or convert the model again.",
         what);
  }

  template <class T>
  void read(const char* key, T& value) const {
    value = settings_.need<T>(key);
  }
  void read(const char* key, float& value) const { value = static_cast<float>(settings_.need<double>(key)); }
  template <class T>
  requires std::is_arithmetic_v<T>
  void read(const char* key, std::vector<T>& values) const {
    const auto wide =
        settings_.need<std::vector<std::conditional_t<std::is_integral_v<T>, size_t, double>>>(key);
    values.assign(wide.begin(), wide.end());
  }
  void read(const char* key, std::map<std::string, std::string>& values) const {
    if (!settings_.child(key)) return;
    for (const auto& [name, value] : settings_.raw(key)->items()) {
      if (value.is_string()) values[name] = value;
    }
  }

  const Json& object_;
  JsonObject settings_;
  std::set<std::string_view> known_;
};

}  // namespace

std::string write_description(Description description) {
  Json object;
  Writer writer{object};
  transfer(writer, description);
  return object.dump();
}

Description read_description(std::string_view text) {
  const Json object = parse_json(text);
  Description description;
  Reader reader(object);
  transfer(reader, description);
  reader.finish();
  return description;
}

}  // namespace attn_run
