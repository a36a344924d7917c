#include "attn_run/inspect/lens.h"

#include <algorithm>
#include <memory>

#include "attn_run/base/error.h"
#include "attn_run/generate/logits.h"

namespace attn_run {
namespace {

// Enough for the head's weights to be read seldom, and few enough for the logits to stay small.
constexpr size_t lens_rows = 96;
constexpr size_t questions_at_once = 32;

size_t predicting_position(const Model& model, const std::vector<TokenId>& ids) {
  if (model.config().has(Stack::decoder)) return ids.size() - 1;
  const std::optional<TokenId> mask = model.tokenizer.mask_token();
  if (!mask) fail("the model's tokenizer has no mask token, so there is no word for it to predict");
  if (const auto masks = std::ranges::count(ids, *mask); masks != 1) {
    fail_usage("an encoder predicts a masked word, so the text needs one {}, but it has {}",
               model.tokenizer.bytes(*mask), masks);
  }
  return static_cast<size_t>(std::ranges::find(ids, *mask) - ids.begin());
}

using Traces = std::vector<std::shared_ptr<RowTrace>>;

Traces trace_questions(const Model& model, std::span<const Question> questions, Runner& runner) {
  const auto job = std::make_shared<Job>();
  Traces traces;
  for (const Question& question : questions) {
    const size_t position = predicting_position(model, question.ids);
    traces.push_back(std::make_shared<RowTrace>(position, question.answer.has_value()));
    Sequence& sequence = job->add(question.ids, Hooks{.reader = traces.back()});
    sequence.logit_rows = {position, position + 1};
    sequence.reads_states = true;                                // the head runs later, on all layers at once
    sequence.shares_pages = model.config().has(Stack::decoder);  // no earlier row is traced
  }
  runner.submit(job);
  runner.finish(*job);
  job->check();
  return traces;
}

Lens::Layer read_layer(const Kernels& kernels, std::span<const float> logits, const Question& question,
                       size_t top) {
  check_logits(kernels, logits, question.ids.size() - 1);
  const double normalizer = log_normalizer(kernels, logits);
  Lens::Layer layer;
  for (const TokenId id : best_tokens(kernels, logits, top))
    layer.top.push_back({id, logits[id] - normalizer});
  if (!question.answer) return layer;
  const float logit = logits[*question.answer];
  layer.logprob = logit - normalizer;
  layer.rank =
      1 + static_cast<double>(std::ranges::count_if(logits, [&](float other) { return other > logit; }));
  layer.difference = logit - (question.wrong ? double{logits[*question.wrong]}
                                             : kernels.sum(logits) / static_cast<double>(logits.size()));
  return layer;
}

// [question][layer], in one list.
std::vector<Lens::Layer> read_layers(const Config& config, std::span<const Question> questions,
                                     const Traces& traces, size_t top, Decoder& decoder,
                                     const Compute& compute) {
  const size_t layers = config.layers();
  std::vector<Lens::Layer> found(questions.size() * layers);
  for (size_t first = 0; first < found.size(); first += lens_rows) {
    const size_t count = std::min(lens_rows, found.size() - first);
    std::vector<float> streams;
    for (size_t i = first; i < first + count; ++i) {
      const std::span<const float> stream = traces[i / layers]->stream_after(i % layers);
      streams.insert(streams.end(), stream.begin(), stream.end());
    }
    const Rows logits = decoder.unembed({streams.data(), count, streams.size() / count});
    parallel_for(compute.threads, count, [&](size_t r) {
      found[first + r] = read_layer(*compute.kernels, logits[r], questions[(first + r) / layers], top);
    });
  }
  return found;
}

}  // namespace

void check_has_lens(const Config& config, bool with_answer) {
  if (config.is_encoder_decoder())
    fail_usage("lens needs a decoder or an encoder alone, but a {} model is an encoder-decoder",
               config.family);
  if (config.head != Head::tokens) {
    fail_usage("lens shows the tokens that a model predicts, but this {} model gives {}", config.family,
               config.head == Head::labels ? "labels" : "only embeddings");
  }
  if (with_answer) check_attributable(config);
}

Lens look_through_layers(const Model& model, std::span<const Question> questions, size_t top,
                         const RunnerOptions& options, const Progress& progress) {
  const Config& config = model.config();
  Lens lens{questions.size(), questions.front(), std::vector<Lens::Layer>(config.layers())};
  check_has_lens(config, lens.first.answer.has_value());
  Runner runner(model.weights, {options.compute, options.batch_size, options.cache_bytes, options.hook});
  Decoder head(model.weights, {options.compute.threads, options.compute.kernels}, 1);
  std::optional<Attributor> attributor;
  Attribution shares;
  if (lens.first.answer) attributor.emplace(model.weights, options.compute);

  const double weight = 1 / static_cast<double>(questions.size());
  for (size_t first = 0; first < questions.size(); first += questions_at_once) {
    progress("prompts", first, questions.size());
    const auto some = questions.subspan(first, std::min(questions_at_once, questions.size() - first));
    const Traces traces = trace_questions(model, some, runner);
    const std::vector<Lens::Layer> found =
        read_layers(config, some, traces, questions.size() == 1 ? top : 0, head, options.compute);
    auto own = found.begin();
    for (size_t i = 0; i < some.size(); ++i) {
      for (Lens::Layer& mean : lens.layers) {
        mean = {own->top, mean.logprob + weight * own->logprob, mean.rank + weight * own->rank,
                mean.difference + weight * own->difference};
        ++own;
      }
      if (const auto answer = some[i].answer; attributor && answer)
        shares.add(attributor->attribute(*traces[i], *answer, some[i].wrong, own[-1].difference), weight);
    }
  }
  progress("prompts", questions.size(), questions.size());
  if (attributor) lens.attribution = std::move(shares);
  return lens;
}

}  // namespace attn_run
