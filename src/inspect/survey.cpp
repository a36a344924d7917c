#include "attn_run/inspect/survey.h"

#include <algorithm>
#include <numeric>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/generate/scoring.h"
#include "attn_run/inspect/recorder.h"

namespace attn_run {
namespace {

constexpr size_t random_tokens = 50;

void add_scores(const AttentionMap& map, size_t threads, Survey& survey) {
  const std::vector<HeadScores> scores = score_heads(map, threads);
  auto next = scores.begin();
  for (std::vector<HeadScores>& layer : survey.heads) {
    for (HeadScores& head : layer) head += *next++;
  }
  ++survey.texts;
  survey.tokens += map.tokens.size();
}

// The tokens that stand for text.
std::vector<TokenId> ordinary_tokens(const Model& model) {
  std::vector<TokenId> tokens;
  for (TokenId id = 0; id < std::min(model.tokenizer.size(), model.config().vocabulary); ++id) {
    if (!model.tokenizer.is_special(id) && !model.tokenizer.bytes(id).empty()) tokens.push_back(id);
  }
  return tokens;
}

// A model without BOS has learnt to start a text after the end of another.
TokenId start_token(const Model& model) {
  const std::vector<TokenId>& ends = model.defaults.end_tokens;
  return model.prompts.bos().value_or(ends.empty() ? 0 : ends.back());
}

std::vector<TokenId> repeated_text(const Model& model, uint64_t seed) {
  std::vector<TokenId> drawn = ordinary_tokens(model);
  const size_t count = std::min({random_tokens, drawn.size(), (model.config().context - 1) / 2});
  if (count < 2) fail("the model's context or vocabulary is too small for a repeated text. Give a `prompt`.");
  for (size_t i = 0; i < count; ++i)
    std::swap(drawn[i], drawn[i + random_bits(seed, i) % (drawn.size() - i)]);
  std::vector<TokenId> text(1 + 2 * count, start_token(model));
  for (size_t i = 0; i < 2 * count; ++i) text[1 + i] = drawn[i % count];
  return text;
}

double mean_loss(std::span<const double> logprobs) {
  return -std::accumulate(logprobs.begin(), logprobs.end(), 0.0) / static_cast<double>(logprobs.size());
}

}  // namespace

Survey survey_heads(const Model& model, std::span<const std::vector<TokenId>> texts,
                    const RunnerOptions& options, const Progress& progress) {
  const Config& config = model.config();
  const Selection all{parse_head_set("*.*", config)};
  Survey survey;
  survey.heads.assign(config.layers(), std::vector<HeadScores>(config.attention.heads));
  Runner runner(model.weights, options);
  while (survey.texts < texts.size()) {
    // Short texts run together, about a step's worth at a time.
    const auto job = std::make_shared<Job>();
    std::vector<std::shared_ptr<Recorder>> recorders;
    size_t rows = 0;
    for (const std::vector<TokenId>& text : texts.subspan(survey.texts)) {
      rows += text.size();
      if (!recorders.empty() && (rows > Decoder::usual_rows || recorders.size() == options.batch_size)) break;
      recorders.push_back(
          std::make_shared<Recorder>(model, *options.compute.kernels, all, text.size(), text.size()));
      job->add(text, Hooks{.reader = recorders.back()});
    }
    runner.submit(job);
    runner.finish(*job);
    job->check();
    for (const auto& recorder : recorders)
      add_scores(recorder->map(texts[survey.texts]), options.compute.threads, survey);
    progress("texts", survey.texts, texts.size());
  }
  return survey;
}

Survey survey_repeated_text(const Model& model, uint64_t seed, const RunnerOptions& options) {
  const std::vector<TokenId> text = repeated_text(model, seed);
  Survey survey = survey_heads(model, {&text, 1}, options);

  const auto job = std::make_shared<Job>();
  const Scoring& scoring = job->add<Scoring>(text, 1);
  Runner runner(model.weights, options);
  runner.submit(job);
  runner.finish(*job);
  job->check();
  const std::span<const double> logprobs = scoring.logprobs();
  const size_t scored = logprobs.size() / 2 - 1;
  survey.token_ids = text;
  survey.loss = {mean_loss(logprobs.subspan(1, scored)), mean_loss(logprobs.last(scored))};
  return survey;
}

}  // namespace attn_run
