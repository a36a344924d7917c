#include "attn_run/generate/answer.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/utf8.h"
#include "choice.h"
#include "generation.h"

namespace attn_run {

std::unique_ptr<Answer> Answer::make(const Model& model, const std::shared_ptr<const Plan>& plan,
                                     uint64_t seed, size_t sample, const Watcher& watcher) {
  const Origin origin{model, plan, plan->sample_seed(seed, sample), sample};
  if (plan->choices.empty()) return std::make_unique<Generation>(origin, watcher);
  return std::make_unique<Choice>(origin, watcher);
}

Json Answer::to_json() const {
  const Result& found = result();
  const Request& request = plan_->request;
  Json line;
  line["text"] = found.text;
  line["token_ids"] = found.token_ids;
  line["finish_reason"] = found.stopped ? "stop" : "length";
  line["prompt_tokens"] = plan_->prompt.ids.size();
  if (request.samples > 1) line["sample"] = sample_;
  line["seed"] = seed_;
  if (plan_->schema) line["json"] = parse_json(found.text);
  for (size_t i = 0; i < found.choice_probs.size(); ++i)
    line["choice_probs"][request.choices[i]] = found.choice_probs[i];
  if (request.logprobs) line["logprobs"] = found.logprobs;
  if (request.logprobs.value_or(0) == 0) return line;

  Json& top = line["top_logprobs"] = Json::array();
  for (const auto& alternatives : found.top_logprobs) {
    Json& list = top.emplace_back(Json::array());
    for (const auto [id, logprob] : alternatives) {
      list.push_back(
          {{"id", id}, {"token", show_stray_bytes(model_.tokenizer.bytes(id))}, {"logprob", logprob}});
    }
  }
  return line;
}

}  // namespace attn_run
