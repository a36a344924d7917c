#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "attn_run/base/output_file.h"
#include "attn_run/base/progress.h"
#include "attn_run/model/decoder.h"
#include "attn_run/model/model.h"

namespace attn_run {

struct LoadOptions {
  Compute compute;       // packs the weights
  bool refresh = false;  // ask the Hub for a newer revision
  Progress progress = no_progress;
  bool verify = true;        // an m.bin against its hash
  bool decode_gguf = false;  // to f32, rather than run a quantized file on its own codes
  // Leaves the layers' matrices of a folder or a GGUF file in Weights::unread. Such a model cannot run whole.
  bool by_layer = false;

  // Folders or Hub ids, for a model that is one too.
  std::optional<std::string> adapter = std::nullopt;    // a PEFT LoRA adapter, to merge into the weights
  std::optional<std::string> tokenizer = std::nullopt;  // to use in place of the model's own

  // The same without those two.
  LoadOptions for_another_model() const {
    LoadOptions options = *this;
    options.adapter = options.tokenizer = std::nullopt;
    return options;
  }
};

// `name` is an m.bin, a GGUF file, a Hugging Face folder or a Hub id. One that holds an adapter gives its
// base with the adapter merged.
Model load_model(const std::string& name, const LoadOptions& options = {});

// Model::name and Model::files, found without reading the weights or the tokenizer.
struct ModelFiles {
  std::string name;
  std::vector<std::filesystem::path> files;
};
ModelFiles find_model(const std::string& name, const LoadOptions& options = {});

// What turns a model's text into ids. From a folder or the Hub, it needs no weights.
struct ModelText {
  Tokenizer tokenizer;
  PromptBuilder prompts;
};
ModelText load_model_text(const std::string& name, const LoadOptions& options = {});

// Writes m.bin.
void save_model(const Model& model, OutputFile& out);

// Of all that decides a model's results, but for a decoder's tool template, assumed top-k and pipeline, which
// matter to only some requests. It reads every weight; see Model::stored_hash.
uint64_t content_hash(const Model& model);

}  // namespace attn_run
