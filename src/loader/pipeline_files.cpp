#include "pipeline_files.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/utf8.h"
#include "attn_run/formats/safetensors.h"
#include "attn_run/loader/pipeline.h"

namespace attn_run {
namespace {

constexpr size_t most_modules = 32;
constexpr size_t widest_module = 65536;

Json read_object(const FolderFiles& folder, const std::string& file) {
  const std::filesystem::path path = folder.fetch(file);
  Json object = read_json(path);
  if (!object.is_object()) fail("{}: expected a JSON object, but found {}", path.string(), excerpt(object));
  return object;
}

// Early versions named the file after the model's family.
Json transformer_settings(const FolderFiles& folder) {
  for (const char* family : {"bert", "roberta", "distilbert", "camembert", "xlm-roberta"}) {
    const std::string file = fmt::format("sentence_{}_config.json", family);
    if (folder.has(file)) return read_object(folder, file);
  }
  return Json::object();
}

// Without the package, which has moved between versions, if the class is one of sentence-transformers' own.
std::string module_class(const std::string& type) {
  return type.starts_with("sentence_transformers.") ? type.substr(type.rfind('.') + 1) : type;
}

// Of each module: its type and its path.
Json list_modules(const Json& list) {
  if (!list.is_array() || list.empty() || list.size() > most_modules)
    fail("expected a list of 1 to {} modules, but found {}", most_modules, excerpt(list));
  Json modules = Json::array();
  for (const Json& entry : list) {
    const auto path = JsonObject(entry).get<std::string>("path", "");
    if (path == ".." || path.find_first_of(std::string_view("/\\\0", 3)) != path.npos)
      fail("the path {} is not a folder beside it", excerpt(path));
    modules.push_back({{"type", module_class(JsonObject(entry).need<std::string>("type"))}, {"path", path}});
  }
  return modules;
}

// [outputs, inputs] becomes panels of [inputs][64]. The bias starts as zeros.
void add_module_matrix(TensorStore& store, const std::string& name, const Tensor& tensor) {
  const size_t outputs = tensor.shape[0];
  const size_t inputs = tensor.shape[1];
  auto* panels = reinterpret_cast<float*>(
      store.add_panels(name, PanelFormat::f32, padded(inputs), padded(outputs)).data());
  std::vector<float> row(inputs);
  for (size_t output = 0; output < outputs; ++output) {
    widen(tensor.type, tensor.bytes.subspan(output * inputs * size_of(tensor.type)), row);
    float* column = &panels[output / panel_width * padded(inputs) * panel_width + output % panel_width];
    for (size_t input = 0; input < inputs; ++input) column[input * panel_width] = row[input];
  }
  if (!store.has(name + ".bias")) store.add<float>(name + ".bias", DType::f32, {padded(outputs)});
}

void add_module_tensor(TensorStore& store, const std::string& name, const Tensor& tensor) {
  if (tensor.shape.size() == 2) return add_module_matrix(store, name.substr(0, name.rfind('.')), tensor);
  const size_t size = tensor.shape[0];
  widen(tensor.type, tensor.bytes, store.add<float>(name, DType::f32, {padded(size)}).first(size));
}

// The shape of each tensor that the module's config asks for.
std::map<std::string, std::vector<size_t>> module_shapes(const JsonObject& module) {
  const JsonObject settings = module.need_child("config");
  const auto size = [&](std::string_view key) {
    const auto value = settings.need<size_t>(key);
    if (value == 0 || value > widest_module) settings.refuse(key, fmt::format("1 to {}", widest_module));
    return value;
  };
  if (module.need<std::string>("type") == "LayerNorm")
    return {{"norm.weight", {size("dimension")}}, {"norm.bias", {size("dimension")}}};
  const size_t inputs = size("in_features");
  const size_t outputs = size("out_features");
  std::map<std::string, std::vector<size_t>> shapes{{"linear.weight", {outputs, inputs}}};
  if (settings.get("bias", true)) shapes["linear.bias"] = {outputs};
  if (settings.get("use_residual", false) && inputs != outputs) shapes["residual.weight"] = {outputs, inputs};
  return shapes;
}

}  // namespace

std::string module_tensor(size_t module, std::string_view name) {
  return fmt::format("{}{}.{}", module_prefix, module, name);
}

PipelineFiles::PipelineFiles(std::span<const FolderFiles> places, const Architecture& architecture,
                             const TextFiles& text) {
  const Config& config = architecture.config;
  if (config.is_encoder_decoder()) return;
  auto found = places.end();
  try {
    found = std::ranges::find_if(places, [](const auto& place) { return place.has("modules.json"); });
    if (found != places.end()) gather_modules(*found);
  } catch (const Error& error) {
    // Text must still be generated offline, from a cache that has no record of these files.
    if (!writes_text(config)) throw;
    spdlog::debug("the model will not embed: {}", error.what());
    gathered_ = found != places.end() ? Json{{"fault", show_stray_bytes(error.what())}} : Json();
    lower_case_ = false;
    weights_.clear();
    return;
  }
  if (gathered_.is_null() && writes_text(config)) return;
  for (const char* key : {"architectures", "problem_type", "pad_token_id", "sentence_transformers",
                          "sbert_ce_default_activation_function"}) {
    if (const Json* value = find_field(text.config.json, key)) gathered_["config"][key] = *value;
  }
  if (const Json* length = find_field(text.tokenizer_config.json, "model_max_length"))
    gathered_["model_max_length"] = *length;
  if (architecture.logit_scale != 1) gathered_["state_scale"] = 1 / architecture.logit_scale;
}

void PipelineFiles::gather_modules(const FolderFiles& folder) {
  const std::filesystem::path list = folder.fetch("modules.json");
  const Json listed = read_json(list);
  Json modules = in_context(list.string(), [&] { return list_modules(listed); });
  for (size_t index = 0; index < modules.size(); ++index) {
    Json& module = modules[index];
    const std::string type = module["type"];
    const std::filesystem::path path = module["path"].get<std::string>();
    const bool has_weights = type == "Dense" || type == "LayerNorm";
    if (type == "Transformer") module["config"] = transformer_settings(folder);
    if ((type == "Pooling" || has_weights) && folder.has(path / "config.json"))
      module["config"] = read_object(folder, path / "config.json");
    if (has_weights && module.contains("config") && folder.has(path / "model.safetensors"))
      weights_[index] = folder.fetch(path / "model.safetensors");
  }
  if (const auto settings = JsonObject(modules.front()).child("config"))
    lower_case_ =
        in_context("sentence_bert_config.json", [&] { return settings->get("do_lower_case", false); });
  gathered_["modules"] = std::move(modules);
  if (!folder.has("config_sentence_transformers.json")) return;
  gathered_["settings"] = read_object(folder, "config_sentence_transformers.json");
  gathered_["settings"].erase("__version__");
}

void PipelineFiles::add_tensors(TensorStore& store) const {
  for (const auto& entry : weights_) {
    const Safetensors file = open_safetensors(entry.second);
    in_context(entry.second.parent_path().string(), [&] {
      const auto shapes = module_shapes(JsonObject(gathered_["modules"][entry.first]));
      for (const auto& [name, tensor] : file.tensors) {
        if (!shapes.contains(name)) fail("its config.json has no place for tensor {}", excerpt(name));
      }
      for (const auto& [name, shape] : shapes) {
        const auto found = file.tensors.find(name);
        if (found == file.tensors.end() || found->second.shape != shape || !is_float(found->second.type))
          fail("its config.json needs a tensor {} of {} floats in model.safetensors", name,
               format_shape(shape));
        add_module_tensor(store, module_tensor(entry.first, name), found->second);
      }
    });
    file.file.check_unchanged();
  }
}

}  // namespace attn_run
