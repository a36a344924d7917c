#pragma once

#include <deque>
#include <vector>

#include "attn_run/generate/job.h"

namespace attn_run {

// What the next step does.
struct Batch {
  struct Part {
    Sequence* sequence;
    Range positions;
    Range logit_rows;  // of the step's logits
  };
  struct Copy {
    PageId from;
    PageId to;
  };

  std::vector<Copy> copies;  // to make first, in order
  std::vector<Part> parts;
  std::vector<Row> rows;  // a row's `sequence` is the index of its part
  size_t logit_count = 0;
};

struct SchedulerLimits {
  size_t pages = 0;
  size_t sequences = 0;  // running at once
  size_t rows = 0;       // in a step
  size_t logit_rows = 0;
};

// Continuous batching: each step takes the running sequences' next rows, and fills up with new prompts.
class Scheduler {
 public:
  explicit Scheduler(const SchedulerLimits& limits) : limits_(limits), pool_(limits.pages) {}

  // The sequence must stay where it is until it is finished.
  void add(Sequence& sequence) { waiting_.push_back(&sequence); }

  // Finishes it where it stands. Not between `schedule` and `record`.
  void drop(Sequence& sequence);

  // A sequence that does not fit in the cache even alone is finished, with an error.
  const Batch& schedule();

  // After the step, and after the owners have reacted to it.
  void record();

  const std::vector<Sequence*>& running() const { return running_; }
  size_t waiting() const { return waiting_.size(); }
  size_t free_pages() const { return pool_.available(); }

 private:
  bool has_room() const;
  bool grow(Sequence& sequence);
  void admit_waiting();
  std::vector<PagePool::Match> cached_start(const Sequence& sequence) const;
  bool start_is_on_its_way(const Sequence& sequence, size_t cached) const;
  bool admit(Sequence& sequence, const std::vector<PagePool::Match>& matches);
  void add_rows(Sequence& sequence);
  void publish(Sequence& sequence, bool partial_page);
  void release(Sequence& sequence);

  SchedulerLimits limits_;
  PagePool pool_;
  std::deque<Sequence*> waiting_;
  std::vector<Sequence*> running_;  // the oldest first
  Batch batch_;
};

}  // namespace attn_run
