// The two things that a runner runs. A sequence is a list of tokens that goes through the model, and is all
// that the scheduler knows of. A job is what a caller submits, waits for and cancels: one sequence for a text
// that is generated, or one for each choice that is scored.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "attn_run/base/error.h"
#include "attn_run/generate/recent_pages.h"
#include "attn_run/model/decoder.h"

namespace attn_run {

struct Drafting;
struct EncodedSource;

// A job's own hooks. A sequence that has one shares nothing with other jobs, so the hook sees all of its
// rows, and those of its source.
struct Hooks {
  std::shared_ptr<Hook> editor;  // may change the rows, as ablation does
  std::shared_ptr<Hook> reader;  // then sees those of the result's text, as a recorder of attention does
};

// It has at least one token, and is finished once all of them are computed. This base only has them read;
// generation and scoring extend it. If the model has an encoder, a sequence without a source runs through
// that alone, in one step.
class Sequence {
 public:
  explicit Sequence(std::vector<TokenId> start, Hooks own = {})
      : tokens(std::move(start)), hooks(std::move(own)), shares_pages(!hooks.editor && !hooks.reader) {}
  virtual ~Sequence() = default;

  // Takes the logits of the wanted positions from `position` on, and may overwrite them. It may then add
  // tokens, or cut off rows of this step. Sequences do so in parallel. An Error ends this one's job alone.
  virtual void read(size_t /*position*/, Rows /*logits*/, const Compute& /*compute*/) {}

  // How many of a row's greatest logits can matter to `read`.
  virtual size_t best_logits() const { return all_logits; }

  // Whether it has no use for a position within `logit_rows`.
  virtual bool skips(size_t /*position*/) const { return false; }

  // Not null if guesses at its next tokens may be added to them, for the next step to check.
  virtual Drafting* drafting() { return nullptr; }

  void cut(size_t length) {
    tokens.resize(length);
    computed_ = std::min(computed_, length);
  }

  // From Job::conclude: it runs again, as `parent` and one more token, on the parent's keys and values. The
  // parent is of the same job, keeps its pages, and is no other's fork in this round. It may be this
  // sequence.
  void fork(const Sequence& parent, TokenId token) {
    const size_t length = parent.tokens.size();
    if (&parent != this) tokens = parent.tokens;
    tokens.push_back(token);
    logit_rows = {length, length + 1};
    parent_ = &parent;
    state_ = State::fresh;
  }

  // How many of the tokens have their keys and values in the cache.
  size_t computed() const { return computed_; }
  bool finished() const { return state_ >= State::resting; }

  std::vector<TokenId> tokens;
  std::vector<uint8_t> types;   // each token's type, for an encoder; empty if all are 0
  std::vector<TokenId> source;  // what an encoder-decoder's encoder reads. Equal sources are encoded once
  Range logit_rows;             // the positions whose logits are wanted
  bool reads_states = false;    // `read` takes those rows' final states, [rows, width], in place of logits
  Hooks hooks;
  bool shares_pages;         // it may start from pages that others computed, and leave its own to them
  bool keeps_pages = false;  // once it is finished, for forks, until its job is done or the cache is short
  bool is_extra = false;     // it does not count toward the batch size, as a job's further beams do not
  // The rows from `hidden_from` on do not see these keys. Only the tokens before them come from others'
  // pages, or are left to others.
  Range hidden_keys;
  size_t hidden_from = std::numeric_limits<size_t>::max();
  std::optional<Error> error;

 private:
  friend class Scheduler;

  enum class State { fresh, queued, resting, gone };

  State state_ = State::fresh;
  const Sequence* parent_ = nullptr;
  EncodedSource* encoded_ = nullptr;
  size_t computed_ = 0;
  std::vector<PageId> pages_;
  RecentPages::Table recent_;
  size_t full_pages_ = 0;  // published as such
  PagePool::Prefix prefix_ = 0;
  bool is_long_ = false;  // as its pages were computed; see Row::is_long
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

 protected:
  bool is_idle() const { return std::ranges::all_of(sequences_, &Sequence::finished); }

 private:
  friend class Runner;

  // Called when all of its sequences have finished. It is done unless this adds or forks some. An Error
  // fails it.
  virtual void conclude() {}

  std::vector<std::unique_ptr<Sequence>> sequences_;
  std::optional<Error> error_;
  std::atomic<bool> cancelled_ = false;
  std::atomic<bool> done_ = false;
};

}  // namespace attn_run
