#include "answers.h"

#include <algorithm>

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
  for (size_t i = finished_; i < std::min(answers_.size(), finished_ + most_at_once) && admit(i); ++i) {
    if (answers_[i]->advance(runner) && i == finished_) write_files(finished_++);
  }
  return finished_ == answers_.size();
}

bool Answers::admit(size_t index) {
  if (index < started_ || witnesses_.empty()) return true;
  const uint64_t bytes = witnesses_[index]->most_bytes();
  waits_ = budget_.held > 0 && budget_.held + bytes > budget_.most;
  if (waits_) return false;
  budget_.held += bytes;
  ++started_;
  return true;
}

void Answers::write_files(size_t index) {
  if (witnesses_.empty()) return;
  const std::unique_ptr<Witness> witness = std::move(witnesses_[index]);
  budget_.held -= witness->most_bytes();
  try {
    answers_[index]->result();
  } catch (const Error&) {
    return;  // result() reports it
  }
  for (std::string& file : witness->write(*answers_[index])) files_.push_back(std::move(file));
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
