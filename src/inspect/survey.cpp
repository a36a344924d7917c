#include "attn_run/inspect/survey.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/generate/answer.h"
#include "attn_run/generate/scoring.h"
#include "attn_run/inspect/recorder.h"

namespace attn_run {
namespace {

constexpr size_t most_random_tokens = 50;

// What each stack reads; empty if it is not to run.
struct Reading {
  std::vector<TokenId> encoder;
  std::vector<TokenId> decoder;
};

void add_reading(Job& job, const Reading& reading, Hooks hooks) {
  if (reading.decoder.empty()) {
    job.add(reading.encoder, std::move(hooks));
  } else {
    job.add(reading.decoder, std::move(hooks)).source = reading.encoder;
  }
}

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
  if (model.config().is_encoder_decoder()) return decoder_start_token(model);
  const std::vector<TokenId>& ends = model.defaults.end_tokens;
  return model.prompts.bos().value_or(ends.empty() ? 0 : ends.back());
}

std::vector<TokenId> draw_twice(const Model& model, uint64_t seed) {
  std::vector<TokenId> drawn = ordinary_tokens(model);
  const size_t context = model.config().context;
  const size_t frame =
      model.config().has(Stack::encoder)
          ? std::max<size_t>(1, model.tokenizer.prefix().size() + model.tokenizer.suffix().size())
          : 1;
  const size_t count = std::min({most_random_tokens, drawn.size(), (context - std::min(frame, context)) / 2});
  if (count < 2) fail("the model's context or vocabulary is too small for a repeated text. Give a `prompt`.");
  for (size_t i = 0; i < count; ++i)
    std::swap(drawn[i], drawn[i + random_bits(seed, i) % (drawn.size() - i)]);
  drawn.resize(count);
  return joined(drawn, drawn);
}

double mean_loss(std::span<const double> logprobs) {
  return -std::accumulate(logprobs.begin(), logprobs.end(), 0.0) / static_cast<double>(logprobs.size());
}

Survey::Loss loss_of_copies(const Model& model, const std::vector<TokenId>& text,
                            const RunnerOptions& options) {
  const auto job = std::make_shared<Job>();
  const Scoring& scoring = job->add<Scoring>(text, 1);
  Runner runner(model.weights, options);
  runner.submit(job);
  runner.finish(*job);
  job->check();
  const std::span<const double> logprobs = scoring.logprobs();
  const size_t scored = logprobs.size() / 2 - 1;
  return {mean_loss(logprobs.subspan(1, scored)), mean_loss(logprobs.last(scored))};
}

// Gives each reading the text that the model writes for its source.
void write_outputs(const Model& model, std::span<Reading> readings, const RunnerOptions& options,
                   const Progress& progress) {
  const Planner planner(model);
  Runner runner(model.weights, options);
  std::deque<std::shared_ptr<Answer>> open;
  for (size_t done = 0; done < readings.size(); open.pop_front()) {
    while (done + open.size() < readings.size() && open.size() < options.batch_size) {
      const auto plan =
          planner.plan({.prompt = {.content = readings[done + open.size()].encoder}, .temperature = 0});
      runner.submit(open.emplace_back(std::make_shared<Answer>(plan, 0)));
    }
    runner.finish(*open.front());
    readings[done++].decoder = open.front()->prompt_and_output();
    progress("outputs", done, readings.size());
  }
}

Survey empty_survey(const Config& config, AttentionKind kind, const HeadSet& heads) {
  Survey survey{.kind = kind,
                .has_encoder = config.has(Stack::encoder),
                .stack_layers = layers_of(config, kind).size()};
  for (size_t layer = 0; layer < heads.size(); ++layer) {
    if (heads[layer].empty()) continue;
    survey.layers.push_back(layer - layers_of(config, kind).begin);
    survey.heads.emplace_back(heads[layer].size());
  }
  return survey;
}

Survey survey_readings(const Model& model, std::span<const Reading> readings, AttentionKind kind,
                       const RunnerOptions& options, const Progress& progress) {
  const Selection all{.heads = parse_head_set("*.*", model.config(), kind), .kind = kind};
  Survey survey = empty_survey(model.config(), kind, all.heads);
  Runner runner(model.weights, options);
  while (survey.texts < readings.size()) {
    // Short texts run together, about a step's worth at a time.
    const auto job = std::make_shared<Job>();
    std::vector<std::shared_ptr<Recorder>> recorders;
    size_t rows = 0;
    for (const Reading& reading : readings.subspan(survey.texts)) {
      rows += reading.encoder.size() + reading.decoder.size();
      if (!recorders.empty() && (rows > Decoder::usual_rows || recorders.size() == options.batch_size)) break;
      // After an encoder, all but the start token count as output.
      const size_t given = reading.encoder.empty() ? reading.decoder.size() : 1;
      const Extent extent{given, reading.decoder.size(), reading.encoder};
      recorders.push_back(std::make_shared<Recorder>(model, *options.compute.kernels, all, extent));
      add_reading(*job, reading, {.reader = recorders.back()});
    }
    runner.submit(job);
    runner.finish(*job);
    job->check();
    for (const auto& recorder : recorders)
      add_scores(recorder->map(readings[survey.texts].decoder), options.compute.threads, survey);
    progress("texts", survey.texts, readings.size());
  }
  return survey;
}

}  // namespace

Survey survey_heads(const Model& model, std::span<const std::vector<TokenId>> texts, AttentionKind kind,
                    const RunnerOptions& options, const Progress& progress) {
  const bool has_encoder = model.config().has(Stack::encoder);
  std::vector<Reading> readings;
  for (const std::vector<TokenId>& text : texts)
    readings.push_back(has_encoder ? Reading{.encoder = text} : Reading{.decoder = text});
  if (has_encoder && kind != AttentionKind::encoder) write_outputs(model, readings, options, progress);
  return survey_readings(model, readings, kind, options, progress);
}

Survey survey_repeated_text(const Model& model, uint64_t seed, AttentionKind kind,
                            const RunnerOptions& options) {
  const Config& config = model.config();
  const std::vector<TokenId> twice = draw_twice(model, seed);
  Reading reading;
  if (config.has(Stack::encoder)) {
    reading.encoder = twice;
    reading.encoder.insert(reading.encoder.begin(), model.tokenizer.prefix().begin(),
                           model.tokenizer.prefix().end());
    std::ranges::copy(model.tokenizer.suffix(), std::back_inserter(reading.encoder));
  }
  if (kind != AttentionKind::encoder) reading.decoder = joined({start_token(model)}, twice);
  Survey survey = survey_readings(model, {&reading, 1}, kind, options, no_progress);
  survey.random_tokens = twice.size() / 2;
  survey.token_ids = reading.decoder.empty() ? reading.encoder : reading.decoder;
  if (reading.encoder.empty() && config.head == Head::tokens)
    survey.loss = loss_of_copies(model, reading.decoder, options);
  return survey;
}

}  // namespace attn_run
