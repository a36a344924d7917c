#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "attn_run/model/weights.h"
#include "attn_run/prompt/prompt.h"
#include "attn_run/text/tokenizer.h"

namespace attn_run {

// What the model's makers suggest, in generation_config.json.
struct GenerationDefaults {
  std::vector<TokenId> end_tokens;
  double temperature = 0;
  size_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  double repetition_penalty = 1;
  // The other settings that change decoding, as the text of a JSON object; empty if there are none.
  // Nothing reads them until text is generated, when each is followed or refused.
  std::string decoding_rules;
  bool top_k_is_assumed = false;  // the model samples and names none, so it is transformers' 50
};

// Everything that a command needs of a model. It never changes once it is loaded.
struct Model {
  std::string name;  // fit to be shared: a Hub id, or a file's or folder's name without its path
  Weights weights;
  Tokenizer tokenizer;
  PromptBuilder prompts;
  GenerationDefaults defaults;

  std::vector<std::filesystem::path> files;  // that it was read from
  std::string precision = "exact";
  // What its files say of embedding and classifying, as JSON text; see loader/pipeline.h. It may be empty.
  std::string pipeline;

  // What `convert` recorded in m.bin.
  std::string source;
  std::optional<double> kl;           // from the original
  std::optional<double> cosine;       // in its place, for a model that gives only states
  std::optional<double> correlation;  // and for one that gives a single score
  std::optional<uint64_t> stored_hash;

  const Config& config() const { return weights.config; }
};

}  // namespace attn_run
