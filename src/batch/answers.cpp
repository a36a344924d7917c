#include "answers.h"

#include "attn_run/base/error.h"

namespace attn_run::batch {

void Answers::add(const std::shared_ptr<const Plan>& plan, uint64_t seed, size_t sample,
                  const std::string& name) {
  const Watcher watcher =
      make_witness_ ? witnesses_.emplace_back(make_witness_(*plan, name))->watcher() : Watcher();
  answers_.push_back(Answer::make(model_, plan, seed, sample, watcher));
}

bool Answers::advance(Runner& runner) {
  constexpr size_t most_at_once = 256;
  for (size_t i = finished_; i < std::min(answers_.size(), finished_ + most_at_once); ++i) {
    if (answers_[i]->advance(runner) && i == finished_) write_files(finished_++);
  }
  return finished_ == answers_.size();
}

void Answers::write_files(size_t index) {
  if (witnesses_.empty()) return;
  try {
    answers_[index]->result();
  } catch (const Error&) {
    return;  // result() reports it
  }
  for (std::string& file : witnesses_[index]->write(*answers_[index])) files_.push_back(std::move(file));
  witnesses_[index].reset();
}

Json Answers::result() const {
  Json members = present_(answers_);
  if (!files_.empty()) members["dumps"] = files_;
  return members;
}

TokenCount Answers::tokens() const {
  TokenCount count;
  for (const auto& answer : answers_) {
    const Plan& plan = answer->plan();
    count += {plan.prompt.ids.size(),
              finished_ == answers_.size() ? answer->result().token_ids.size() : plan.max_tokens};
  }
  return count;
}

}  // namespace attn_run::batch
