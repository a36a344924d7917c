// What comes before and after the transformer when a text is embedded or classified, as the model's
// sentence-transformers files and its config say.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attn_run/model/model.h"

namespace attn_run {

enum class Pooling { first, max, mean, mean_over_root, weighted_mean, last };

enum class Nonlinearity { identity, tanh, sigmoid, relu, gelu, silu };

// A step after the pooling.
struct VectorModule {
  enum class Kind { dense, layer_norm, normalize };

  Kind kind;
  size_t outputs = 0;
  Linear linear;
  Nonlinearity activation = Nonlinearity::identity;
  bool adds_input = false;
  std::optional<Linear> residual;  // that the input goes through first
  Norm norm;
};

// What a classifier's logits become.
enum class Problem {
  single_label,  // a softmax
  multi_label,   // a sigmoid each
  regression,    // `activation` each; one output is a reranker's score
};

// It points into the model's weights.
struct Pipeline {
  std::map<std::string, std::string> prompts;  // by name
  std::string default_prompt;                  // its text
  size_t max_length = 0;                       // in tokens, within the context
  bool is_chat = false;                        // the text is a user's turn, and the prompt the system's
  bool needs_pair = false;                     // it is a cross-encoder

  float state_scale = 1;         // undoes a scale of the logits that is part of the final norm
  std::vector<Pooling> pooling;  // side by side
  bool pools_prompt = true;
  std::vector<VectorModule> modules;
  size_t dimensions = 0;  // the first so many of the last module's outputs

  std::vector<std::string> labels;  // a name that is repeated gets its number: "other (7)"
  Problem problem = Problem::single_label;
  Nonlinearity activation = Nonlinearity::identity;
  std::optional<TokenId> padding;  // a decoder's class is read at the last token that is not this
};

enum class TextTask { embed, classify };

// What a model is for. A decoder with sentence-transformers' files may both write and embed.
inline bool writes_text(const Config& config) {
  return config.has(Stack::decoder) && config.head == Head::tokens;
}
inline bool reranks(const Config& config) { return config.head == Head::labels && config.labels.size() == 1; }
bool embeds(const Model& model);

// An Error if the model is for another task, or has a module or a setting that we lack.
Pipeline read_pipeline(const Model& model, TextTask task);

// Of Model::pipeline and its tensors.
uint64_t pipeline_hash(const Model& model);

}  // namespace attn_run
