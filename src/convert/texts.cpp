#include "texts.h"

#include <algorithm>

#include "attn_run/base/hash.h"
#include "attn_run/generate/answer.h"
#include "attn_run/model/cache_size.h"

namespace attn_run {

size_t positions_to_cover(const Config& config) {
  const bool are_added = config.positions == Positions::learned || config.positions == Positions::sinusoidal;
  return are_added ? std::min<size_t>(config.context, 4096) : 0;
}

// A vocabulary starts with bytes and special tokens, and goes on with common words.
TokenId common_token(const Model& model, size_t index) {
  const size_t known = std::min(model.config().vocabulary, model.tokenizer.size());
  const Range common{std::min<size_t>(300, known / 2), std::min<size_t>(5000, known)};
  return static_cast<TokenId>(common.begin + random_bits(0, index) % common.size());
}

Texts sample_after(const Model& model, const Compute& compute,
                   const std::vector<std::vector<TokenId>>& prompts, size_t length, size_t first_seed,
                   const Progress& progress) {
  const bool has_sources = model.config().is_encoder_decoder();
  size_t text_pages = divide_up(length, page_size);
  if (has_sources)
    text_pages += divide_up(std::ranges::max(prompts, {}, &std::vector<TokenId>::size).size(), page_size);
  // As many texts at once as a modest cache holds, but enough that reading the weights is not all of a step's
  // time.
  constexpr size_t cache_bytes = size_t{5} << 28;
  const size_t text_bytes = bytes_of_pages(model.config(), text_pages);
  const size_t batches = divide_up(prompts.size(), std::clamp<size_t>(cache_bytes / text_bytes, 8, 48));
  const size_t batch_size = divide_up(prompts.size(), batches);
  const Planner planner(model);
  Runner runner(model.weights,
                {.compute = compute, .batch_size = batch_size, .cache_bytes = (batch_size + 1) * text_bytes});
  std::vector<std::shared_ptr<Answer>> answers;
  for (const std::vector<TokenId>& ids : prompts) {
    Request request{.prompt = {.content = ids},
                    .max_tokens = length - (has_sources ? 1 : ids.size()),
                    .ignore_eos = !has_sources,
                    .temperature = 1,
                    .top_k = 0,
                    .top_p = 1,
                    .min_p = 0,
                    .repetition_penalty = 1,
                    .model_rules = false};
    // BART is trained on targets that start with its <s>, and some checkpoints do not write it unless forced.
    if (has_sources && !model.tokenizer.prefix().empty())
      request.forced_first = model.tokenizer.prefix().front();
    answers.push_back(std::make_shared<Answer>(planner.plan(request), first_seed + answers.size()));
    runner.submit(answers.back());
  }
  const size_t steps = batches * length;
  for (size_t step = 0; runner.step(); ++step) progress("Sampling text", std::min(step, steps - 1), steps);
  progress("Sampling text", steps, steps);

  Texts texts;
  for (const auto& answer : answers)
    texts.push_back({.tokens = answer->prompt_and_output(), .source = answer->plan().source()});
  return texts;
}

}  // namespace attn_run
