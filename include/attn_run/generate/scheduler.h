#pragma once

#include <deque>
#include <map>
#include <tuple>
#include <vector>

#include "attn_run/generate/job.h"

namespace attn_run {

// What the next step does.
struct Batch {
  struct Part {
    Sequence* sequence;
    Range positions;
    Range logit_rows;  // of the step's logits, or states
  };

  Stack stack = Stack::decoder;
  std::vector<PageCopy> copies;  // to make first, in order
  std::vector<Part> parts;
  std::vector<Row> rows;  // a row's `sequence` is the index of its part
  size_t logit_count = 0;
  bool wants_logits = false;  // else those rows' states will do
};

struct SchedulerLimits {
  size_t pages = 0;
  size_t sequences = 0;  // running at once
  size_t rows = 0;       // in a step
  size_t logit_rows = 0;
  size_t encoder_rows = 0;  // in a step that whole sequences push past `rows`; 0 if there is no encoder
  size_t longest_text = encoder_rows;  // that the encoder reads
  RecentPages::Limits recent = {};
  size_t short_length = SIZE_MAX;  // see Row::is_long
};

// The encoder's side of all the sequences that have one source and the same hooks.
struct EncodedSource final : Sequence {
  using Sequence::Sequence;
  size_t users = 0;
};

// Continuous batching: each step takes the running sequences' next rows, and fills up with new prompts.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerLimits& limits)
      : limits_(limits), pool_(limits.pages), recent_(limits.recent) {}

  // Takes on a sequence that is new or was just forked, and ignores any other. It must stay where it is until
  // it is finished, or dropped if it keeps its pages. One that cannot fit even alone finishes with an error.
  void add(Sequence& sequence);

  // Finishes it where it stands. Not between `schedule` and `record`.
  void drop(Sequence& sequence);

  const Batch& schedule();

  // After the step, and after the owners have reacted to it.
  void record();

  // The sequence's own error, or its source's.
  static std::optional<Error> error_of(const Sequence& sequence);

  // Whether enough are waiting to fill the next step.
  bool is_well_stocked() const;

  const std::vector<Sequence*>& running() const { return running_; }
  size_t waiting() const { return waiting_.size(); }
  size_t free_pages() const { return pool_.available(); }

 private:
  using State = Sequence::State;
  using SourceKey = std::tuple<std::vector<TokenId>, const Hook*, const Hook*>;

  static SourceKey source_key(const Sequence& sequence);
  void join_source(Sequence& sequence);
  bool inherit(Sequence& sequence, const Sequence& parent);
  bool check_size(Sequence& sequence);

  Sequence* left_to_encode(Sequence& sequence) const;
  void schedule_encoder();
  void schedule_decoder();
  bool has_place() const;
  bool has_room() const;
  void admit_waiting();
  std::vector<PagePool::Match> cached_start(const Sequence& sequence) const;
  bool start_is_on_its_way(const Sequence& sequence, size_t cached) const;
  bool admit(Sequence& sequence, const std::vector<PagePool::Match>& matches);
  void add_rows(Sequence& sequence);

  Range next_positions(const Sequence& sequence) const;
  void settle_length(Sequence& sequence);
  bool grow(Sequence& sequence);
  bool find_pages(size_t count, const Sequence& newcomer);
  bool evict_resting(const Sequence& needy);
  void preempt_newest();
  void publish(Sequence& sequence, bool partial_page);
  void release(Sequence& sequence);
  void retire(Sequence& sequence);

  SchedulerLimits limits_;
  PagePool pool_;
  RecentPages recent_;
  std::deque<Sequence*> waiting_;
  std::vector<Sequence*> running_;  // the oldest first
  std::vector<Sequence*> resting_;  // finished, and still on their pages
  std::map<SourceKey, EncodedSource> sources_;
  Batch batch_;
};

}  // namespace attn_run
