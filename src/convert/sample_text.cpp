#include "sample_text.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/generate/answer.h"

namespace attn_run {
namespace {

// A vocabulary starts with bytes and special tokens, and goes on with common words.
TokenId common_token(const Model& model, size_t index) {
  const size_t known = std::min(model.config().vocabulary, model.tokenizer.size());
  const Range common{std::min<size_t>(300, known / 2), std::min<size_t>(5000, known)};
  return static_cast<TokenId>(common.begin + random_bits(0, index) % common.size());
}

std::vector<TokenId> opening(const Model& model, size_t index, size_t length) {
  const TokenId word = common_token(model, index);
  if (index % 4 == 3 && !model.prompts.format().chat_template.empty()) {
    try {
      Prompt chat = model.prompts.build({.content = "Write about:" + model.tokenizer.decode({&word, 1})});
      if (chat.ids.size() <= length * 3 / 4) return std::move(chat.ids);
    } catch (const Error&) {
      // A template that cannot be rendered still leaves a model that works on raw text.
    }
  }
  std::vector<TokenId> ids(model.tokenizer.prefix().begin(), model.tokenizer.prefix().end());
  ids.push_back(word);
  ids.resize(std::min(ids.size(), length));
  return ids;
}

}  // namespace

std::vector<TokenId> random_text(const Model& model, size_t length) {
  std::vector<TokenId> ids = opening(model, 0, length);
  while (ids.size() < length) ids.push_back(common_token(model, ids.size()));
  return ids;
}

std::vector<TokenId> sample_text(const Model& model, const Compute& compute, Range texts, size_t length,
                                 const Progress& progress) {
  // As many texts at once as a modest cache holds, but enough that reading the weights is not all of a step's
  // time.
  constexpr size_t cache_bytes = size_t{5} << 28;
  const size_t text_bytes = divide_up(length, page_size) * model.config().attention.page_bytes();
  const size_t batches = divide_up(texts.size(), std::clamp<size_t>(cache_bytes / text_bytes, 8, 48));
  const size_t batch_size = divide_up(texts.size(), batches);
  const Planner planner(model);
  Runner runner(model.weights,
                {.compute = compute, .batch_size = batch_size, .cache_bytes = (batch_size + 1) * text_bytes});
  std::vector<std::shared_ptr<Answer>> answers;
  for (const size_t index : texts.indices()) {
    const std::vector<TokenId> ids = opening(model, index, length);
    const Request request{.prompt = {.content = ids},
                          .max_tokens = length - ids.size(),
                          .ignore_eos = true,
                          .temperature = 1,
                          .top_k = 0,
                          .top_p = 1,
                          .min_p = 0,
                          .repetition_penalty = 1,
                          .model_rules = false};
    runner.submit(answers.emplace_back(std::make_shared<Answer>(planner.plan(request), index)));
  }
  const size_t steps = batches * length;
  for (size_t step = 0; runner.step(); ++step) progress("Sampling text", std::min(step, steps - 1), steps);
  progress("Sampling text", steps, steps);

  std::vector<TokenId> tokens;
  for (const auto& answer : answers) {
    std::ranges::copy(answer->plan().prompt.ids, std::back_inserter(tokens));
    std::ranges::copy(answer->result().token_ids, std::back_inserter(tokens));
  }
  return tokens;
}

}  // namespace attn_run
