// The two things that a runner runs. A sequence is a list of tokens that goes through the model, and is all
// that the scheduler knows of. A job is what a caller submits, waits for and cancels: one sequence for a text
// that is generated, or one for each choice that is scored.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "attn_run/base/error.h"
#include "attn_run/generate/page_pool.h"
#include "attn_run/model/decoder.h"

namespace attn_run {

struct Drafting;

// A job's own hooks. A sequence that has one shares no prefix with others, so the hook sees all of its rows.
struct Hooks {
  std::shared_ptr<Hook> editor;  // may change the rows, as ablation does
  std::shared_ptr<Hook> reader;  // then sees those of the result's text, as a recorder of attention does
};

// It has at least one token, and is finished once all of them are computed. This base only has them read;
// generation and scoring extend it.
class Sequence {
 public:
  explicit Sequence(std::vector<TokenId> start, Hooks own = {})
      : tokens(std::move(start)), hooks(std::move(own)), shares_pages(!hooks.editor && !hooks.reader) {}
  virtual ~Sequence() = default;

  // Takes the logits of the positions from `position` on, and may overwrite them. It may then add tokens, or
  // cut off rows of this step. Sequences do so in parallel. An Error ends this one's job alone.
  virtual void read(size_t /*position*/, Rows /*logits*/, const Compute& /*compute*/) {}

  // Not null if guesses at its next tokens may be added to them, for the next step to check.
  virtual Drafting* drafting() { return nullptr; }

  void cut(size_t length) {
    tokens.resize(length);
    computed_ = std::min(computed_, length);
  }

  // How many of the tokens have their keys and values in the cache.
  size_t computed() const { return computed_; }
  bool finished() const { return finished_; }

  std::vector<TokenId> tokens;
  Range logit_rows;  // the positions whose logits are wanted
  Hooks hooks;
  bool shares_pages;  // it may start from pages that others computed, and leave its own to them
  std::optional<Error> error;

 private:
  friend class Scheduler;

  bool finished_ = false;
  size_t computed_ = 0;
  std::vector<PageId> pages_;
  size_t full_pages_ = 0;  // published as such
  PagePool::Prefix prefix_ = 0;
};

// `done` and `cancel` are for any thread. Until it is done, the rest belongs to the thread that steps.
class Job {
 public:
  virtual ~Job() = default;

  // Before the job is submitted, or from `conclude`. The job owns the sequence.
  template <class Kind = Sequence, class... Args>
  Kind& add(Args&&... args) {
    return static_cast<Kind&>(*sequences_.emplace_back(std::make_unique<Kind>(std::forward<Args>(args)...)));
  }

  bool done() const { return done_; }

  // The next step frees its sequences, and ends it with an Error. What it computed stays in the prefix cache.
  void cancel() { cancelled_ = true; }

  bool failed() const { return error_.has_value(); }

  // Throws the Error that ended the job, if one did.
  void check() const {
    if (error_) throw Error(*error_);
  }

  // Called after each step, up to the one that ends the job: the place to stream from. It must not throw.
  // The last call comes after done() is true, so if another thread waits, it must own what it uses.
  std::function<void()> on_step;

 private:
  friend class Runner;

  // Called when all of its sequences have finished. It is done unless this adds more. An Error fails it.
  virtual void conclude() {}

  std::vector<std::unique_ptr<Sequence>> sequences_;
  size_t scheduled_ = 0;  // the first so many
  std::optional<Error> error_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> done_ = false;
};

}  // namespace attn_run
