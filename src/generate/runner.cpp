// The one loop under every front end. A step is: drop what was cancelled, schedule, run the decoder, hand
// each sequence its logits, record, and end the jobs whose sequences have all finished.
#include "attn_run/generate/runner.h"

#include "attn_run/base/machine.h"
#include "attn_run/generate/hook_chain.h"
#include "lanes.h"
#include "speculator.h"

namespace attn_run {
namespace {

RecentPages::Limits recent_limits(const Config& config) {
  RecentPages::Limits limits{.reach = config.has_state() ? 1U : 0U, .has_state = config.has_state()};
  for (const AttentionShape::Layer& layer : config.attention.layers)
    limits.reach = std::max(limits.reach, std::min(layer.window, config.context));
  return limits;
}

// Also settles the size of the cache.
SchedulerLimits scheduler_limits(const Config& config, RunnerOptions& options) {
  if (!options.cache_bytes) options.cache_bytes = available_memory() / 2;
  const uint64_t budget = *options.cache_bytes;
  const PageLayout layout = config.attention.page_layout();
  const bool on_gpu = options.compute.backend == Backend::cuda;  // which keeps what a window has passed
  const size_t recent_bytes = (on_gpu ? 0 : layout.recent_bytes) + StateLayers::page_bytes(config);
  const size_t lasting_bytes = layout.lasting_bytes + (on_gpu ? layout.recent_bytes : 0) +
                               (options.draft ? options.draft->config.attention.page_bytes() : 0);
  if (budget < lasting_bytes + recent_bytes)
    fail("the cache needs at least {}. Raise `cache_size`, or free some memory.",
         format_size(lasting_bytes + recent_bytes));

  const size_t rows =
      config.has(Stack::decoder) ? Decoder::usual_rows : Lanes::step_rows(config, options.compute.threads);
  // A pool keeps about as many idle pages as it has had in use. An encoder's step may have a text in every
  // row.
  const size_t useful = 2 * options.batch_size * divide_up(config.context, page_size) + 32 +
                        (config.has(Stack::encoder) ? rows : 0);
  const auto affordable = [&](uint64_t bytes, size_t each) {
    return std::min({each != 0 ? bytes / each : useful, useful, size_t{std::numeric_limits<PageId>::max()}});
  };
  // Recent pages get half of the cache at most, unless one sequence needs more. If they cannot have even
  // that, every page has both parts.
  RecentPages::Limits recent = recent_limits(config);
  const size_t whole_pages = affordable(budget, lasting_bytes + recent_bytes);
  const size_t for_one = recent.most_held(Decoder::usual_rows);
  const size_t wanted = 2 * (options.batch_size * recent.most_held(1) + for_one);
  recent.pages =
      std::min({whole_pages, wanted,
                std::max(for_one, affordable(lasting_bytes != 0 ? budget / 2 : budget, recent_bytes))});
  return {.pages = recent.pages < for_one ? whole_pages
                                          : affordable(budget - recent.pages * recent_bytes, lasting_bytes),
          .sequences = options.batch_size,
          .rows = rows,
          .logit_rows = Decoder::usual_rows / 2,
          .encoder_rows = config.has(Stack::encoder) ? std::max(rows, config.context) : 0,
          .longest_text = config.context,
          .recent = recent,
          .short_length = config.short_length()};
}

// A sequence that runs only for its reader needs no layer past the last that it reads. A step that stops
// early stops after a layer's k and v.
size_t layers_needed(const Sequence& sequence, size_t layers) {
  if (sequence.logit_rows.size() > 0 || sequence.keeps_pages || !sequence.hooks.reader)
    return Step().layers.end;
  size_t needed = 0;
  for (size_t layer = 0; layer < layers; ++layer) {
    for (auto site = Site::resid; site <= Site::head_input;
         site = static_cast<Site>(static_cast<int>(site) + 1)) {
      if (sequence.hooks.reader->wants(site, layer)) needed = layer + (site > Site::v ? 2 : 1);
    }
  }
  return needed;
}

// They run side by side, unless one overwrites a page that another touches.
void copy_pages(Decoder& decoder, std::span<const PageCopy> copies, size_t threads) {
  if (copies.empty()) return;
  const bool in_order = copies.size() == 1 || std::ranges::any_of(copies, [&](const PageCopy& copy) {
                          return std::ranges::count(copies, copy.to, &PageCopy::from) > 0;
                        });
  parallel_for(in_order ? 1 : threads, copies.size(), [&](size_t i) {
    decoder.copy_page(copies[i].from, copies[i].to, copies[i].positions, copies[i].part);
  });
}

void deliver(const Batch::Part& part, Rows values, const Compute& compute) {
  Sequence& sequence = *part.sequence;
  if (part.logit_rows.size() == 0 || sequence.error) return;
  try {
    if (values.rows == 0) fail("an encoder-decoder gives results only for a source and a target");
    if (values.columns == 0) fail("the model has no head, so it gives no logits");
    sequence.read(std::max(part.positions.begin, sequence.logit_rows.begin), values.slice(part.logit_rows),
                  compute);
  } catch (const Error& error) {
    sequence.error = error;
  }
}

}  // namespace

Runner::Runner(Weights weights, RunnerOptions options)
    : weights_(std::move(weights)),
      options_(std::move(options)),
      limits_(scheduler_limits(weights_.config, options_)),
      speculator_(std::make_unique<Speculator>(weights_, options_, limits_.pages)),
      scheduler_(limits_) {}

Runner::~Runner() = default;

void Runner::submit(std::shared_ptr<Job> job) {
  const std::scoped_lock lock(mutex_);
  schedule_new(*jobs_.emplace_back(std::move(job)));
  submitted_.notify_all();
}

bool Runner::wants_jobs() const {
  const std::scoped_lock lock(mutex_);
  return !scheduler_.is_well_stocked();
}

bool Runner::step() {
  const std::scoped_lock turn(stepping_);
  std::unique_lock lock(mutex_);
  if (jobs_.empty()) return false;
  for (const auto& job : jobs_) stop_if_failed(*job);
  // Guesses take no rows from a prompt that waits, and each sequence may need a new page for them.
  if (scheduler_.waiting() == 0 && scheduler_.free_pages() >= scheduler_.running().size()) {
    lock.unlock();
    speculator_->guess(scheduler_.running());
    lock.lock();
  }
  const double started = options_.clock();
  const Batch& batch = scheduler_.schedule();
  lock.unlock();
  try {
    if (!batch.rows.empty()) run(batch);
  } catch (const std::exception& error) {
    speculator_->learn(0, 0);
    for (const Batch::Part& part : batch.parts) {
      part.sequence->error = Error(error.what());
      part.sequence->shares_pages = false;  // its pages may be half written
    }
    throw;
  }
  speculator_->learn(batch.rows.size(), options_.clock() - started);
  lock.lock();
  scheduler_.record();
  const std::vector<std::shared_ptr<Job>> stepped = jobs_;
  std::erase_if(jobs_, [&](const auto& job) { return settle(*job); });
  lock.unlock();
  for (const auto& job : stepped) {
    if (job->on_step) job->on_step();
    if (job->done()) job->on_step = nullptr;  // it may well hold the job
  }
  return true;
}

bool Runner::finish(Job& job, const std::function<bool()>& go_on) {
  while (!job.done() && step()) {
    if (job.done() || !go_on || go_on()) continue;
    job.cancel();
    return false;
  }
  return job.done();
}

void Runner::wait_for_jobs(std::chrono::milliseconds most) {
  std::unique_lock lock(mutex_);
  submitted_.wait_for(lock, most, [&] { return !jobs_.empty(); });
}

void Runner::schedule_new(Job& job) {
  for (const auto& sequence : job.sequences_) scheduler_.add(*sequence);
}

void Runner::stop_if_failed(Job& job) {
  for (const auto& sequence : job.sequences_) {
    if (!job.error_) job.error_ = Scheduler::error_of(*sequence);
  }
  if (!job.error_ && job.cancelled_) job.error_ = Error("it was cancelled", Error::Kind::cancelled);
  if (!job.error_) return;
  for (const auto& sequence : job.sequences_) scheduler_.drop(*sequence);
}

// Returns whether the job is done.
bool Runner::settle(Job& job) {
  try {
    stop_if_failed(job);
    if (!job.error_ && job.is_idle()) {
      job.conclude();
      schedule_new(job);
      stop_if_failed(job);
    }
  } catch (const Error& error) {
    job.error_ = error;
  } catch (const std::exception& error) {
    job.error_ = Error(error.what());
  }
  if (!job.error_ && !job.is_idle()) return false;
  for (const auto& sequence : job.sequences_) {
    scheduler_.drop(*sequence);
    sequence->hooks = {};
  }
  return job.done_ = true;
}

void Runner::run(const Batch& batch) {
  if (!weights_.config.has(Stack::decoder)) {
    if (!lanes_) lanes_ = std::make_unique<Lanes>(weights_, options_.compute);
    const bool is_hooked = options_.hook || std::ranges::any_of(batch.parts, [](const Batch::Part& part) {
                             return part.sequence->hooks.editor || part.sequence->hooks.reader;
                           });
    return lanes_->run(batch, is_hooked, std::bind_front(&Runner::run_on, this));
  }
  if (!decoder_) decoder_.emplace(weights_, options_.compute, limits_.pages, limits_.recent.pages);
  copy_pages(*decoder_, batch.copies, options_.compute.threads);
  run_on(*decoder_, options_.compute, batch);
}

void Runner::run_on(Decoder& decoder, const Compute& compute, const Batch& batch) const {
  const Config& config = weights_.config;
  HookChain hooks{options_.hook.get()};
  size_t layers = config.layers_of(batch.stack).begin + 1;
  size_t best_logits = 0;
  for (uint32_t part = 0; part < batch.parts.size(); ++part) {
    Sequence& sequence = *batch.parts[part].sequence;
    hooks.add({sequence.hooks.editor.get(), part, &sequence.error});
    hooks.add({sequence.hooks.reader.get(), part, &sequence.error});
    layers = std::max(layers, layers_needed(sequence, config.layers()));
    if (batch.parts[part].logit_rows.size() > 0) best_logits = std::max(best_logits, sequence.best_logits());
  }
  const Rows logits = decoder.run({.rows = batch.rows,
                                   .hook = hooks.links.empty() ? nullptr : &hooks,
                                   .layers = {0, layers},
                                   .stack = batch.stack,
                                   .wants_logits = batch.wants_logits,
                                   .best_logits = best_logits});

  // Threads go to the sequences if there are several, and else to the one sequence's rows.
  Compute each = compute;
  if (batch.parts.size() > 1) each.threads = 1;
  parallel_for(compute.threads, batch.parts.size(), [&](size_t i) {
    const Batch::Part& part = batch.parts[i];
    deliver(part, part.sequence->reads_states ? decoder.states() : logits, each);
  });
}

}  // namespace attn_run
