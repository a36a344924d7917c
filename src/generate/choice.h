#pragma once

#include <deque>

#include "attn_run/generate/answer.h"
#include "attn_run/generate/scoring.h"

namespace attn_run {

// Scores each of a plan's choices whole, and answers with the likeliest.
class Choice final : public Answer {
 public:
  Choice(Origin origin, const Watcher& watcher) : Answer(std::move(origin)), watcher_(watcher) {}

  bool advance(Runner& runner) override;
  std::string_view settled_text() const override { return result_.text; }
  const Result& result() const override;

 private:
  std::vector<TokenId> prompt_and(size_t choice) const;
  void decide(Runner& runner);

  Watcher watcher_;
  std::deque<Scoring> scorings_;
  std::optional<Job> watched_;  // the prompt and the winner once more, for the watcher
  Result result_;
};

}  // namespace attn_run
