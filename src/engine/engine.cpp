#include "attn_run/engine/engine.h"

#include <nlohmann/json.hpp>

#include "ablation_settings.h"
#include "attn_run/base/machine.h"
#include "attn_run/base/utf8.h"
#include "attn_run/convert/cache.h"
#include "attn_run/model/state_layers.h"

namespace attn_run {
namespace {

// Each id must mean the same to both. `role` names the other model.
void check_same_tokens(const Model& model, const Model& other, std::string_view role) {
  for (TokenId id = 0; id < std::min(model.tokenizer.size(), other.tokenizer.size()); ++id) {
    if (model.tokenizer.bytes(id) == other.tokenizer.bytes(id)) continue;
    fail("the model and the {} differ in token {}. They must share a vocabulary.", role, id);
  }
}

// KL compares whole rows of logits.
void check_comparable(const Model& model, const Model& reference) {
  const size_t vocabulary = model.config().vocabulary;
  if (reference.config().vocabulary != vocabulary) {
    fail("the model has {} tokens, but the reference has {}. They must share a vocabulary.",
         with_commas(vocabulary), with_commas(reference.config().vocabulary));
  }
  check_same_tokens(model, reference, "reference");
}

Model load_in_precision(const std::string& name, std::optional<Precision> precision,
                        const LoadOptions& options) {
  return precision ? load_model_as(name, *precision, options) : load_model(name, options);
}

RunnerOptions runner_options(const Model& model, const EngineOptions& options) {
  RunnerOptions runner{options.loading().compute, options.batch_size, options.cache_size};
  runner.hook = make_ablation(model, options, runner);
  if (options.draft_model) {
    check_is_decoder(model, "`draft_model` needs");
    const Model draft = in_setting("draft_model", [&] {
      return load_in_precision(*options.draft_model, options.precision,
                               options.loading().for_another_model());
    });
    in_setting("draft_model", [&] { check_is_decoder(draft, "a draft needs"); });
    check_same_tokens(model, draft, "draft model");
    runner.draft = std::make_shared<Weights>(draft.weights);
  }
  return runner;
}

Model open_model(const EngineOptions& options) {
  Model model = load_in_precision(options.model, options.precision, options.loading());
  if (options.precision && model.precision != name_of(*options.precision)) check_is_exact(model);
  return model;
}

Windows windows_for(const TextOptions& how, size_t context) {
  const size_t size = how.window.value_or(std::min<size_t>(context, 2048));
  if (size > context)
    fail_usage("`window` is {}, but the model's context holds {} tokens", with_commas(size),
               with_commas(context));
  if (how.stride > size)
    fail_usage("`stride` is longer than the window of {}, and would skip text", with_commas(size));
  return {size, how.stride.value_or(size), how.max_windows};
}

}  // namespace

LoadOptions EngineOptions::loading() const {
  return {.compute = {.threads = threads ? *threads : default_thread_count(), .backend = attention_backend},
          .refresh = refresh,
          .progress = progress,
          .adapter = adapter,
          .tokenizer = tokenizer};
}

Engine::Engine(const EngineOptions& options) : Engine(open_model(options), options) {}

Engine::Engine(Model model, const EngineOptions& options)
    : Runner(model.weights, runner_options(model, options)),
      planner_(std::move(model)),
      loading_{compute(), options.refresh, options.progress},
      stack_(choose_kind(planner_.model().config(), options.stack)) {}

Json Engine::ablation_settings() const {
  const auto own = std::static_pointer_cast<const Ablation>(options().hook);
  return {{"ablate", own ? Json(own->names()) : Json()},
          {"baseline", own && own->means ? Json(own->means->texts_hash) : Json()},
          {"stack", own && model().config().is_encoder_decoder() ? Json(name_of(stack_)) : Json()}};
}

std::shared_ptr<Hook> Engine::ablation(std::string_view parts, AttentionKind stack) const {
  auto editor =
      in_setting("ablate", [&] { return std::make_shared<Ablation>(parts, model().config(), stack); });
  if (const auto own = std::static_pointer_cast<const Ablation>(options().hook)) editor->means = own->means;
  if (editor->means && stack != stack_)
    fail_usage("`stack` must be {}, which the means are of", name_of(stack_));
  return editor;
}

uint64_t Engine::model_hash() const {
  return model().stored_hash ? *model().stored_hash : content_hash(model());
}

Json Engine::describe() const {
  const Config& config = model().config();
  uint64_t weight_bytes = 0;
  for (const auto& [name, tensor] : model().weights.store.tensors()) weight_bytes += tensor.bytes.size();
  Json facts{{"model", show_stray_bytes(model().name)},
             {"family", config.family},
             {"precision", model().precision},
             {"layers", config.layers()},
             {"heads", config.attention.heads},
             {"kv_heads", config.attention.kv_heads},
             {"head_size", config.attention.head_size},
             {"width", config.width},
             {"ffn_width", config.ffn_width},
             {"vocabulary", config.vocabulary},
             {"context", config.context},
             {"chat_template", !model().prompts.format().chat_template.empty()},
             {"weight_bytes", weight_bytes},
             {"cache_per_token_bytes", config.attention.page_bytes() / page_size},
             {"hash", fmt::format("{:016x}", model_hash())}};
  if (config.has_state()) {
    for (size_t layer = 0; layer < config.layers(); ++layer) {
      if (config.attention.attends(layer)) facts["attention_layers"].push_back(layer);
    }
    facts["state_bytes"] = StateLayers::page_bytes(config);
  }
  if (!model().source.empty()) facts["source"] = model().source;
  if (model().kl) facts["kl"] = *model().kl;
  if (model().cosine) facts["cosine"] = *model().cosine;
  if (model().correlation) facts["correlation"] = *model().correlation;
  for (const Kernels* kernels : usable_kernels()) facts["cpu_targets"].push_back(kernels->name);
  facts["cuda"] = built_with_cuda();
  facts["threads"] = compute().threads;
  return facts;
}

std::shared_ptr<Answer> Engine::submit(const std::shared_ptr<const Plan>& plan, size_t sample, Hooks hooks) {
  auto answer = std::make_shared<Answer>(plan, plan->request.seed.value_or(0), sample, std::move(hooks));
  submit(answer);
  return answer;
}

std::shared_ptr<Recorder> Engine::recorder(const Extent& extent, const Selection& selection) const {
  return std::make_shared<Recorder>(model(), *compute().kernels, selection, extent);
}

std::pair<Result, AttentionMap> Engine::look(Request request, std::string_view heads) {
  request.may_only_read = true;
  const auto planned = plan(std::move(request));
  const auto reader =
      recorder(*planned, {.heads = parse_head_set(heads, model().config(), stack_), .kind = stack_});
  const auto answer = submit(planned, 0, {.reader = reader});
  finish(*answer);
  return {answer->result(), reader->map(answer->prompt_and_output())};
}

TextScore Engine::score(const std::string& text, std::string_view name, const TextOptions& how) const {
  check_is_decoder(model(), "perplexity needs");
  size_t context = model().config().context;
  std::optional<Model> reference;
  if (how.reference) {
    reference = load_model(*how.reference, loading_);
    in_setting("reference", [&] { check_is_decoder(*reference, "perplexity needs"); });
    check_comparable(model(), *reference);
    context = std::min(context, reference->config().context);
  }
  const std::vector<TokenId> tokens = in_context(
      name, [&] { return model().prompts.build({.content = text, .raw = true, .bos = how.bos}).ids; });
  if (tokens.size() < 2) fail("{} has one token, but scoring starts at the second", name);
  return score_text(model().weights, reference ? &reference->weights : nullptr, tokens,
                    windows_for(how, context), options(), loading_.progress);
}

}  // namespace attn_run
