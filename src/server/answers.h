#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "attn_run/engine/engine.h"
#include "http.h"
#include "quota.h"

namespace attn_run::server {

// Throws if it failed. Its request was sound, so unless there is a setting to change, the failure is ours.
void check_job(const Job& job);

// The answers to one request. Those that are not done when this goes are cancelled.
class Answers {
 public:
  struct Piece {
    size_t index;   // of the answer
    Result result;  // as from Answer::take_new
    bool is_last;
  };

  // Takes a place in the queue for each of `count` answers, or throws a Refusal.
  Answers(Quota& queue, size_t count);
  Answers(const Answers&) = delete;
  Answers& operator=(const Answers&) = delete;
  ~Answers();

  void add(std::shared_ptr<Answer> answer) { answers_.push_back(std::move(answer)); }
  std::span<const std::shared_ptr<Answer>> all() const { return answers_; }

  // Submits them, and returns when all are done. Meanwhile `take`, if there is one, gets what is new.
  // It throws when one fails, or the client hangs up.
  void run(Engine& engine, Exchange& exchange, const std::function<void(std::span<const Piece>)>& take = {});

 private:
  struct Mailbox;

  std::shared_ptr<Mailbox> mailbox_;
  std::vector<std::shared_ptr<Answer>> answers_;
};

}  // namespace attn_run::server
