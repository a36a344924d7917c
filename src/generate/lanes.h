#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "attn_run/generate/scheduler.h"

namespace attn_run {

// Runs the steps of a model that is only an encoder. Its texts share nothing, and need no keys or values
// after their step. So where they divide evenly, each thread takes a few at a time through a decoder of its
// own, a lane. It then never waits for another, and its activations stay in its core's cache.
class Lanes {
 public:
  using Run = std::function<void(Decoder& decoder, const Compute& compute, const Batch& group)>;

  // Of a step. It is long, so that threads which end a text apart have lost little. A large model's is
  // shorter, since requests start and stop only between steps.
  static size_t step_rows(const Config& config, size_t threads);

  Lanes(const Weights& weights, const Compute& compute);

  // Calls `run` for groups of the texts, on several threads at once unless `in_turn`.
  void run(const Batch& batch, bool in_turn, const Run& run);

 private:
  struct Lane {
    Compute compute;
    size_t group_rows;
    std::unique_ptr<Decoder> decoder;  // from its first use on
  };

  size_t pages_of(const Lane& lane) const;
  void run_group(Lane& lane, const Batch& batch, std::span<const size_t> texts, const Run& run) const;

  const Weights& weights_;
  Lane team_;
  std::vector<Lane> lanes_;
  std::vector<PageId> pages_;  // in order
};

}  // namespace attn_run
