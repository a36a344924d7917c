#pragma once

#include <map>

#include "attn_run/base/hash.h"
#include "model_copy.h"

namespace attn_run::test {

// A LoRA adapter for a fixture, with a rank of 4 and an alpha of 6, as PEFT would save it.
class AdapterFolder : public TempFolder {
 public:
  explicit AdapterFolder(std::string_view base) {
    const Json config{{"peft_type", "LORA"},
                      {"r", 4},
                      {"lora_alpha", 6},
                      {"base_model_name_or_path", fixture(base).string()}};
    write("adapter_config.json", config.dump());
  }

  void patch(std::string_view changes) const { patch_json(path() / "adapter_config.json", changes); }

  // With random values. A tensor that is added again gets others.
  void add(const std::string& name, const std::vector<size_t>& shape) {
    Values& values = values_[name];
    values.resize(shape.front() * (shape.size() > 1 ? shape.back() : 1));
    for (float& value : values) value = static_cast<float>(random_bits(0, drawn_++) % 1000) / 2000 - 0.25F;
    tensors_["base_model.model." + name] = {DType::f32, shape, std::as_bytes(std::span(values))};
    OutputFile out(path() / "adapter_model.safetensors");
    write_safetensors(out, tensors_, {});
    out.commit();
  }

  void add_lora(const std::string& module, size_t inputs, size_t outputs) {
    add(module + ".lora_A.weight", {4, inputs});
    add(module + ".lora_B.weight", {outputs, 4});
  }

  const Values& values(const std::string& name) const { return values_.at(name); }
  Model load() const { return load_model(path()); }

 private:
  std::map<std::string, Values> values_;
  Tensors tensors_;
  uint64_t drawn_ = 0;
};

}  // namespace attn_run::test
