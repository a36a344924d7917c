#include "attn_run/generate/runner.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/machine.h"

namespace attn_run {
namespace {

Job& job_of(const Batch::Part& part) { return static_cast<Job&>(*part.sequence); }

size_t page_count(const Config& config, const RunnerOptions& options) {
  const uint64_t bytes = options.cache_bytes ? *options.cache_bytes : available_memory() / 2;
  // The pool keeps about as many idle pages as it has had in use.
  const size_t useful = 2 * options.batch_size * divide_up(config.context, page_size) + 32;
  return std::min(
      {bytes / config.attention.page_bytes(), useful, size_t{std::numeric_limits<PageId>::max()}});
}

// Shows a step to the runner's hook, and then each job's rows to that job's.
class StepHooks final : public Hook {
 public:
  StepHooks(Hook* shared, const Batch& batch) : shared_(shared), batch_(batch) {
    if (shared != nullptr) all_.push_back(shared);
    for (const Batch::Part& part : batch.parts) {
      if (Hook* own = job_of(part).watcher.hook) all_.push_back(own);
    }
  }

  bool empty() const { return all_.empty(); }

  bool wants(Site site, size_t layer) const override {
    return std::ranges::any_of(all_, [&](const Hook* hook) { return hook->wants(site, layer); });
  }

  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override {
    if (shared_ != nullptr && shared_->wants(site, layer)) shared_->visit(site, layer, rows, values);
    for (Range run = sequence_run(rows, 0); run.size() > 0; run = sequence_run(rows, run.end)) {
      Hook* own = job_of(batch_.parts[rows[run.begin].sequence]).watcher.hook;
      if (own == nullptr || !own->wants(site, layer)) continue;
      own->visit(site, layer, rows.subspan(run.begin, run.size()), values.slice(run));
    }
  }

 private:
  Hook* shared_;
  const Batch& batch_;
  std::vector<Hook*> all_;
};

void deliver(const Batch::Part& part, Rows logits, const Compute& compute) {
  if (part.logit_rows.size() == 0) return;
  Job& job = job_of(part);
  try {
    job.read(std::max(part.positions.begin, job.logit_rows.begin), logits.slice(part.logit_rows), compute);
  } catch (const Error& error) {
    job.error = error.what();
    job.cut(job.computed);
  }
}

}  // namespace

void Job::check() const {
  if (error) throw Error(*error);
}

Runner::Runner(const Weights& weights, const RunnerOptions& options)
    : Runner(weights, options, page_count(weights.config, options)) {}

Runner::Runner(const Weights& weights, const RunnerOptions& options, size_t pages)
    : options_(options),
      // A step of a few rows waits for memory, not arithmetic, and int8 arithmetic is the faster.
      cheap_rows_(is_quantized(weights.head.format) ? max_spare_rows + 1 : tile_rows),
      scheduler_({.pages = pages,
                  .sequences = options.batch_size,
                  .rows = Decoder::max_rows,
                  .logit_rows = Decoder::max_rows / 2}),
      decoder_(weights, options.compute, pages) {}

void Runner::step() {
  offer_spare_rows();
  const Batch& batch = scheduler_.schedule();
  if (batch.rows.empty()) return;
  for (const Batch::Copy& copy : batch.copies) decoder_.copy_page(copy.from, copy.to);

  StepHooks hooks(options_.hook, batch);
  Step step{.rows = batch.rows, .hook = hooks.empty() ? nullptr : &hooks, .layers = {0, 1}};
  for (const Batch::Part& part : batch.parts) {
    const Job& job = job_of(part);
    step.layers.end =
        std::max(step.layers.end, job.logit_rows.size() > 0 ? Step().layers.end : job.watcher.layers);
  }
  const Rows logits = decoder_.run(step);

  // Threads go to the jobs if there are several, and else to the one job's rows.
  Compute each = options_.compute;
  if (batch.parts.size() > 1) each.threads = 1;
  parallel_for(options_.compute.threads, batch.parts.size(),
               [&](size_t i) { deliver(batch.parts[i], logits, each); });
  scheduler_.record();
}

void Runner::offer_spare_rows() {
  const std::vector<Sequence*>& running = scheduler_.running();
  if (scheduler_.waiting() > 0 || running.empty() || 2 * running.size() > cheap_rows_) return;
  // Each may need a new page for them.
  if (scheduler_.free_pages() < running.size()) return;
  for (Sequence* sequence : running)
    static_cast<Job*>(sequence)->use_spare_rows(cheap_rows_ / running.size() - 1);
}

}  // namespace attn_run
