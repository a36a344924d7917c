#include "model_options.h"

#include "attn_run/base/error.h"
#include "attn_run/base/machine.h"
#include "attn_run/base/utf8.h"
#include "terminal.h"

namespace attn_run {
namespace {

// It lies beside the program in a build folder, and in the data folder once installed.
std::filesystem::path bundled_model() {
  const std::filesystem::path folder = program_path().parent_path();
  const std::filesystem::path beside = folder / "tiny.bin";
  return exists(beside) ? beside : (folder / ATTN_RUN_DATA_FROM_PROGRAM / "tiny.bin").lexically_normal();
}

}  // namespace

void ModelOptions::declare_source(Options& options) {
  options.group("Model");
  options.text("-m,--model", "MODEL",
               "An m.bin, a .gguf, a folder, or a Hub id: org/name[@revision][:file.gguf]", name_);
  options.flag("--refresh", "Ask the Hub for a newer revision than the cached one", refresh_);
  options.count("-t,--threads", "How many threads to use (one per core)", 1, 1024, threads_);
}

void ModelOptions::declare(Options& options) {
  declare_source(options);
  options.repeatable("--ablate", "HEADS", "Switch these heads off, such as 5.1,6.9 or 7.* or 0-3.2-5",
                     [this](const auto& sets) { ablated_ = fmt::format("{}", fmt::join(sets, ",")); });
  options.choice("--attention-backend", {"cpu", "cuda"},
                 "Where attention runs: the CPU (the default) or an NVIDIA GPU",
                 [this](size_t index) { runner_.compute.backend = static_cast<Backend>(index); });
}

void ModelOptions::declare_batching(Options& options) {
  options.count("--batch-size", "The most sequences to run at once (64)", 1, 65536, runner_.batch_size);
  options.size("--cache-size", "The most memory for keys and values (half of what is free)",
               runner_.cache_bytes);
}

std::string ModelOptions::name() const {
  if (name_) return *name_;
  spdlog::info("this is the bundled toy model. For a real one, add -m HuggingFaceTB/SmolLM2-135M-Instruct");
  return bundled_model().string();
}

LoadOptions ModelOptions::load_options() const {
  Compute compute = runner_.compute;
  compute.threads = threads_ ? *threads_ : default_thread_count();
  return {compute, refresh_, show_progress()};
}

Engine ModelOptions::load() const {
  const Stopwatch stopwatch;
  const LoadOptions loading = load_options();
  Engine engine{load_model(name(), loading), runner_};
  engine.options.compute = loading.compute;
  if (ablated_) {
    const Config& config = engine.model.config();
    engine.ablation = std::make_unique<Ablation>(
        in_context("--ablate", [&] { return parse_head_set(*ablated_, config); }), config);
    engine.options.hook = engine.ablation.get();
  }
  stats().info("load    {:.3f} s", stopwatch.seconds());
  spdlog::debug("{} is a {} model, run as {} on {} {} threads", printable(engine.model.name),
                printable(engine.model.config().family), engine.model.precision, loading.compute.threads,
                loading.compute.kernels->name);
  return engine;
}

}  // namespace attn_run
