#pragma once

#include <filesystem>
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
};

// `name` is an m.bin, a GGUF file, a Hugging Face folder or a Hub id.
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

// Of all that decides a model's results, but for its tool template and an assumed top-k, which matter to only
// some requests. It reads every weight; see Model::stored_hash.
uint64_t content_hash(const Model& model);

}  // namespace attn_run
