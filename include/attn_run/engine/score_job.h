// How likely is a row's continuation, each of its choices, or its text?
#pragma once

#include <array>

#include "attn_run/generate/scoring.h"
#include "attn_run/model/model.h"

namespace attn_run {

// The fields that each form of row needs. A row has the first form whose last field it has.
using ScoreForm = std::vector<std::string>;
inline const std::array<ScoreForm, 3> score_forms{
    {{"prompt", "continuation"}, {"prompt", "choices"}, {"text"}}};

// Null if it has none.
const ScoreForm* find_score_form(const Json& row);

// What is scored after the row's prompt: nothing for a text. An Error if the row has no form.
std::vector<std::string> score_endings(const Json& row);

class ScoreJob final : public Job {
 public:
  ScoreJob(const Model& model, const Json& row, std::optional<bool> bos);

  // One for each ending, or one for the text.
  const std::vector<const Scoring*>& scorings() const { return scorings_; }

  // Once it is done. Its Error if it failed.
  Json to_json() const;

 private:
  const ScoreForm* form_;
  std::vector<const Scoring*> scorings_;
};

}  // namespace attn_run
