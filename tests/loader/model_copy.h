#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/json.h"
#include "attn_run/formats/safetensors.h"
#include "attn_run/loader/loader.h"
#include "support/decoding.h"
#include "support/files.h"

namespace attn_run::test {

inline void rewrite(const std::filesystem::path& path, const std::function<void(Safetensors&)>& change) {
  Safetensors file = open_safetensors(path);
  change(file);
  OutputFile out(path);
  write_safetensors(out, file.tensors, file.metadata);
  out.commit();
}

// Applies a JSON merge patch, in which null removes a key.
inline void patch_json(const std::filesystem::path& path, std::string_view changes) {
  Json json = read_json(path);
  json.merge_patch(parse_json(changes));
  OutputFile out(path);
  out.write(json.dump());
  out.commit();
}

// A fixture's folder, to be changed.
class ModelCopy : public TempFolder {
 public:
  explicit ModelCopy(std::string_view name) { std::filesystem::copy(fixture(name), path()); }

  void patch(std::string_view file, std::string_view changes) const { patch_json(path() / file, changes); }

  // Gives the first weight of a tensor a new value.
  void plant(const std::string& name, float value) const {
    std::vector<float> values;
    rewrite(path() / "model.safetensors", [&](Safetensors& file) {
      Tensor& tensor = file.tensors.at(name);
      values.resize(tensor.bytes.size() / size_of(tensor.type));
      widen(tensor.type, tensor.bytes, values);
      values[0] = value;
      tensor = {DType::f32, tensor.shape, std::as_bytes(std::span(values))};
    });
  }

  Model load() const { return load_model(path()); }
};

// Loads a model and runs one token, but passes over an Error from the loader.
inline void run_unless_refused(const std::string& name) {
  try {
    logits(load_model(name, {.verify = false}).weights, {0});
  } catch (const Error&) {
  }
}

}  // namespace attn_run::test
