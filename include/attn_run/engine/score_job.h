// How likely is a row's continuation, each of its choices, or its text?
#pragma once

#include <array>

#include "attn_run/generate/scoring.h"
#include "attn_run/model/model.h"

namespace attn_run {

// The fields that each form of row needs. The last is what is scored: a row has the first of those in this
// list, with the first prompt. Of `messages` alone, the last one is scored.
using ScoreForm = std::vector<std::string>;
inline const std::array<ScoreForm, 13> score_forms{{{"prompt", "continuation"},
                                                    {"messages", "continuation"},
                                                    {"prompt_ids", "continuation"},
                                                    {"prompt", "choices"},
                                                    {"messages", "choices"},
                                                    {"prompt_ids", "choices"},
                                                    {"text"},
                                                    {"prompt_ids", "continuation_ids"},
                                                    {"prompt", "continuation_ids"},
                                                    {"messages", "continuation_ids"},
                                                    {"messages"},
                                                    {"token_ids"},
                                                    {"prompt_ids"}}};

// Null if it has none.
const ScoreForm* find_score_form(const Json& row);

// The texts of the row's `continuation` or `choices`, if that is what is scored. An Error if the row has no
// form.
std::vector<std::string> score_endings(const Json& row);

struct ScoreOptions {
  std::optional<bool> bos;  // as in PromptSpec
  // Drops the end of a text, or the start of a prompt, that does not fit in the context. An encoder-decoder's
  // prompt is its source, and loses its end.
  bool truncate = false;
  bool allow_special = false;  // as in PromptSpec
};

class ScoreJob final : public Job {
 public:
  ScoreJob(const Model& model, const Json& row, const ScoreOptions& options = {});

  // One for each ending, or one for the text.
  const std::vector<const Scoring*>& scorings() const { return scorings_; }

  // Once it is done. Its Error if it failed.
  Json to_json() const;

 private:
  Json scores() const;

  const ScoreForm* form_;
  bool is_whole_text_ = false;
  size_t truncated_tokens_ = 0;
  std::vector<const Scoring*> scorings_;
};

}  // namespace attn_run
