#include "model_options.h"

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
  options.text("--adapter", "ADAPTER", "The folder or Hub id of a LoRA adapter, to merge into the model",
               options_.adapter);
  options.text("--tokenizer", "MODEL", "A folder or Hub id to take the tokenizer and chat template from",
               options_.tokenizer);
  options.flag("--refresh", "Ask the Hub for a newer revision than the cached one", options_.refresh);
  options.count("-t,--threads", "How many threads to use (one per core)", 1, 1024, options_.threads);
}

void ModelOptions::declare_precision(Options& options) {
  options.choice("--precision", {precision_names.begin(), precision_names.end()},
                 "q8 is fast and very close, and q4 smaller: each converts the model once, into a cache",
                 [this](size_t index) { options_.precision = static_cast<Precision>(index); });
}

void ModelOptions::declare(Options& options) {
  declare_source(options);
  declare_precision(options);
  options.repeatable("--ablate", "PARTS",
                     "Switch these heads and FFNs off, such as 5.1,6.9 or 7.* or 0-3.mlp",
                     [this](const auto& sets) { options_.ablate = fmt::format("{}", fmt::join(sets, ",")); });
  options.choice("--ablate-with", {"zero", "mean"}, "What they give instead (zero)",
                 [this](size_t index) { options_.ablate_with = static_cast<Replacement>(index); });
  options.input("--baseline", "The texts to take that mean over: a .txt with one on each line, or rows",
                options_.baseline);
  declare_stack(options);
  options.choice("--attention-backend", {"cpu", "cuda"},
                 "Where attention runs: the CPU (the default) or an NVIDIA GPU",
                 [this](size_t index) { options_.attention_backend = static_cast<Backend>(index); });
}

void ModelOptions::declare_stack(Options& options) {
  options.choice("--stack", {attention_kind_names.begin(), attention_kind_names.end()},
                 "Which attention of an encoder-decoder its heads are named in (cross)",
                 [this](size_t index) { options_.stack = static_cast<AttentionKind>(index); });
}

void ModelOptions::declare_draft(Options& options) {
  options.text("--draft-model", "MODEL", "A smaller model that guesses ahead: faster, with the same output",
               options_.draft_model);
}

void ModelOptions::declare_batching(Options& options) {
  options.count("--batch-size", "The most sequences to run at once (64)", 1, 65536, options_.batch_size);
  options.size("--cache-size", "The most memory for keys and values (half of what is free)",
               options_.cache_size);
}

EngineOptions ModelOptions::engine_options() const {
  const std::optional<std::string> name = name_ ? name_ : options_.adapter;  // which names its base
  if (!name)
    spdlog::info("this is the bundled toy model. For a real one, add -m HuggingFaceTB/SmolLM2-135M-Instruct");
  EngineOptions options = options_;
  options.model = name ? *name : bundled_model().string();
  if (!options.threads) options.threads = default_thread_count();
  options.progress = show_progress();
  return options;
}

Engine& ModelOptions::open() {
  const Stopwatch stopwatch;
  Engine& engine = engine_.emplace(engine_options());
  stats().info("load    {:.3f} s", stopwatch.seconds());
  spdlog::debug("{} is a {} model, run as {} on {} {} threads", printable(engine.model().name),
                printable(engine.model().config().family), engine.model().precision, engine.compute().threads,
                engine.compute().kernels->name);
  return engine;
}

}  // namespace attn_run
