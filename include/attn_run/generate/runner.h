#pragma once

#include <limits>
#include <optional>
#include <string>

#include "attn_run/generate/scheduler.h"
#include "attn_run/model/decoder.h"

namespace attn_run {

// Someone who must see every row of one sequence, such as an attention dump.
struct Watcher {
  Hook* hook = nullptr;
  size_t layers = std::numeric_limits<size_t>::max();  // how many it needs
};

// A sequence with a purpose. This base only reads its tokens; generation and scoring extend it.
class Job : public Sequence {
 public:
  Job(std::vector<TokenId> start, const Watcher& job_watcher) : watcher(job_watcher) {
    tokens = std::move(start);
    shares_pages = watcher.hook == nullptr;
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  // Takes the logits of the positions from `position` on, and may overwrite them. Jobs do so in parallel.
  // An Error ends this job alone.
  virtual void read(size_t /*position*/, Rows /*logits*/, const Compute& /*compute*/) {}

  // Offers up to `rows` more rows in the next step, which would cost next to nothing.
  virtual void use_spare_rows(size_t /*rows*/) {}

  // Throws the Error that ended the job, if one did.
  void check() const;

  const Watcher watcher;
  std::optional<std::string> error;
};

struct RunnerOptions {
  Compute compute;
  size_t batch_size = 64;
  std::optional<uint64_t> cache_bytes;  // half of the available memory by default
  Hook* hook = nullptr;                 // sees, and may change, every job's rows before their own watchers
};

// Runs jobs together: schedule, run, record. No job's result depends on the others.
class Runner {
 public:
  // The most that Job::use_spare_rows is offered.
  static constexpr size_t max_spare_rows = 2 * tile_rows - 1;

  Runner(const Weights& weights, const RunnerOptions& options);

  // The job must stay where it is until it is finished, or the runner is gone.
  void add(Job& job) { scheduler_.add(job); }

  size_t unfinished() const { return scheduler_.running().size() + scheduler_.waiting(); }
  // Whether more jobs could make the next step fuller.
  bool wants_jobs() const { return scheduler_.waiting() < options_.batch_size; }

  void step();

  void finish() {
    while (unfinished() > 0) step();
  }

 private:
  Runner(const Weights& weights, const RunnerOptions& options, size_t pages);
  void offer_spare_rows();

  RunnerOptions options_;
  size_t cheap_rows_;
  Scheduler scheduler_;
  Decoder decoder_;
};

}  // namespace attn_run
