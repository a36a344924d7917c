// The front door. A front end opens an engine, turns what its user wants into requests, and submits them:
//
//   Engine engine({.model = "openai-community/gpt2"});
//   const auto answer = engine.submit(engine.plan({.prompt = {.content = "Hello"}}));
//   engine.finish(*answer);
//   std::cout << answer->result().text;
//
// Stepping and cancelling are the Runner's. Whatever comes back owns or shares what it points to, so it may
// outlive the engine. Any thread may call any member.
#pragma once

#include "attn_run/convert/convert.h"
#include "attn_run/generate/answer.h"
#include "attn_run/inspect/recorder.h"
#include "attn_run/loader/loader.h"

namespace attn_run {

// What an ablated part gives in place of its output.
enum class Replacement { zero, mean };

struct EngineOptions {
  std::string model;              // an m.bin, a GGUF file, a Hugging Face folder or a Hub id
  bool refresh = false;           // ask the Hub for a newer revision
  std::optional<size_t> threads;  // one per core by default
  // q8 and q4 convert the model once, into a cache. By default it runs as it is stored.
  std::optional<Precision> precision;
  Backend attention_backend = Backend::cpu;
  std::optional<std::string> ablate;       // the heads and FFNs to switch off, such as "5.1,7.*,3.mlp"
  std::optional<Replacement> ablate_with;  // the mean if there is a baseline, and else zero
  std::optional<std::string> baseline;     // a file of texts to take that mean over
  // Of an encoder-decoder, the attention that `ablate` means, and a dump unless it says otherwise.
  std::optional<AttentionKind> stack;
  size_t batch_size = RunnerOptions().batch_size;
  std::optional<uint64_t> cache_size;      // in bytes; half of the available memory by default
  std::optional<std::string> draft_model;  // a smaller one with the same vocabulary, that guesses ahead
  std::optional<std::string> adapter;      // the folder or Hub id of a PEFT LoRA adapter for the model
  std::optional<std::string> tokenizer;    // that of a tokenizer to use in place of the model's own
  Progress progress = no_progress;

  LoadOptions loading() const;
};

// How Engine::score takes a long text.
struct TextOptions {
  std::optional<size_t> window;  // the context by default, up to 2,048
  std::optional<size_t> stride;  // the window by default
  std::optional<size_t> max_windows;
  std::optional<std::string> reference;  // a model to measure the KL divergence from
  std::optional<bool> bos;
};

class Engine : public Runner {
 public:
  explicit Engine(const EngineOptions& options);
  Engine(Model model, const EngineOptions& options);

  const Model& model() const { return planner_.model(); }
  const Planner& planner() const { return planner_; }

  // What is switched off, and how: {"ablate", "baseline", "stack"}, with null for what does not apply.
  Json ablation_settings() const;
  // An editor that switches off more parts for one job, in the same way.
  std::shared_ptr<Hook> ablation(std::string_view parts, AttentionKind stack) const;
  // The kind of attention that heads are named in.
  AttentionKind stack() const { return stack_; }
  // Of all in the model that decides results.
  uint64_t model_hash() const;
  // The model's sizes, and what runs it.
  Json describe() const;

  // An Error says what is wrong with the request.
  std::shared_ptr<const Plan> plan(Request request) const { return planner_.plan(std::move(request)); }

  // Starts one sample. To set its `on_step`, make the Answer yourself and submit that.
  std::shared_ptr<Answer> submit(const std::shared_ptr<const Plan>& plan, size_t sample = 0,
                                 Hooks hooks = {});
  using Runner::submit;

  // For one answer to `plan`, as its hooks' reader.
  std::shared_ptr<Recorder> recorder(const Plan& plan, const Selection& selection) const {
    return recorder(Extent::of_answer(plan), selection);
  }
  // For any other job.
  std::shared_ptr<Recorder> recorder(const Extent& extent, const Selection& selection) const;

  // Answers a request, and gives the attention of these heads, such as "5.*".
  std::pair<Result, AttentionMap> look(Request request, std::string_view heads);

  // The perplexity of a text of any length; errors call it `name`. For a row, submit a ScoreJob.
  TextScore score(const std::string& text, std::string_view name, const TextOptions& how) const;

 private:
  Planner planner_;
  LoadOptions loading_;
  AttentionKind stack_;
};

}  // namespace attn_run
