#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "attn_run/generate/scheduler.h"

namespace attn_run {

struct RunnerOptions {
  Compute compute;
  size_t batch_size = 64;
  std::optional<uint64_t> cache_bytes;   // half of the available memory by default
  std::shared_ptr<Hook> hook;            // sees, and may change, every job's rows before their own hooks
  std::shared_ptr<const Weights> draft;  // of a smaller model with the same vocabulary, that guesses ahead
  // In seconds. It decides only how far that model guesses.
  std::function<double()> clock = [] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  };
};

class Lanes;
class Speculator;

// Runs jobs together, in one batch and over one prefix cache. No job's result depends on the others, and none
// fails for another. Any thread may call any member; steps take turns.
class Runner {
 public:
  // The most tokens that a step checks beyond a sequence's next.
  static constexpr size_t max_guesses = 11;

  Runner(Weights weights, RunnerOptions options);
  ~Runner();

  // With `cache_bytes` set.
  const RunnerOptions& options() const { return options_; }
  const Compute& compute() const { return options_.compute; }

  // The runner shares the job until it is done. This does not wait for a step that is running.
  void submit(std::shared_ptr<Job> job);

  // Whether more jobs could make the next step fuller.
  bool wants_jobs() const;

  // Runs one step, and returns false if no job was there to run. It throws only if the step as a whole
  // failed, as with a GPU's error; the next then ends the jobs that were in it.
  bool step();

  // Steps until the job is done. If `go_on` says no between steps, it cancels the job and returns false.
  bool finish(Job& job, const std::function<bool()>& go_on = nullptr);

  // For a thread that only steps: sleeps until there is a job, or for at most that long.
  void wait_for_jobs(std::chrono::milliseconds most);

 private:
  void schedule_new(Job& job);
  void stop_if_failed(Job& job);
  bool settle(Job& job);
  void run(const Batch& batch);
  void run_on(Decoder& decoder, const Compute& compute, const Batch& batch) const;

  Weights weights_;
  RunnerOptions options_;
  SchedulerLimits limits_;
  std::unique_ptr<Speculator> speculator_;
  std::optional<Decoder> decoder_;  // from the first step on
  std::unique_ptr<Lanes> lanes_;    // in its place, if the model is only an encoder
  std::mutex stepping_;

  mutable std::mutex mutex_;  // for the rest; a step lets go of it while the model runs
  std::condition_variable submitted_;
  Scheduler scheduler_;
  std::vector<std::shared_ptr<Job>> jobs_;  // that are not done
};

}  // namespace attn_run
