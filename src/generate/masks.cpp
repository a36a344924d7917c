#include "masks.h"

#include <algorithm>
#include <utility>

#include "attn_run/generate/logits.h"

namespace attn_run {
namespace {

std::string trimmed_word(std::string_view word) {
  const size_t begin = std::min(word.find_first_not_of(' '), word.size());
  return std::string(word.substr(begin, word.find_last_not_of(' ') + 1 - begin));
}

// A row's text cannot hold special tokens, but its masks are what it asks.
PromptSpec with_masks_allowed(PromptSpec spec, std::string_view mask) {
  const auto* whole = std::get_if<std::string>(&spec.content);
  if (whole == nullptr || mask.empty()) return spec;
  for (Range rest : std::exchange(spec.literal, {})) {
    const std::string_view text = std::string_view(*whole).substr(0, rest.end);
    for (size_t at = 0; (at = text.find(mask, rest.begin)) != text.npos; rest.begin = at + mask.size()) {
      if (at > rest.begin) spec.literal.push_back({rest.begin, at});
    }
    if (rest.size() > 0) spec.literal.push_back(rest);
  }
  return spec;
}

void refuse_text_settings(const Request& request) {
  const std::pair<bool, std::string_view> settings[] = {{request.json_schema != nullptr, "json_schema"},
                                                        {request.regex.has_value(), "regex"},
                                                        {!request.stops.empty(), "stop"},
                                                        {request.beams > 1U, "beams"},
                                                        {request.min_tokens > 0U, "min_tokens"},
                                                        {request.no_repeat_ngram > 0U, "no_repeat_ngram"},
                                                        {request.forced_first.has_value(), "forced_first"},
                                                        {request.forced_last.has_value(), "forced_last"}};
  for (const auto& [is_set, name] : settings) {
    if (is_set)
      fail_usage("{} is for writing text, but an encoder only fills masks, each with one token",
                 spell_name(name));
  }
}

// Whether a word has a space before it may be part of its token, so it is tokenized as it would stand there.
TokenId choice_token(const Plan& plan, std::string_view mask, const std::string& choice) {
  const auto* text = std::get_if<std::string>(&plan.request.prompt.content);
  const size_t at = text != nullptr ? text->find(mask) : std::string::npos;
  const bool after_space = at != std::string::npos && at > 0 && (*text)[at - 1] == ' ';
  const std::string word = after_space ? " " + trimmed_word(choice) : choice;
  const Range all{0, word.size()};
  const std::vector<TokenId> ids =
      plan.model->tokenizer.encode(word, {.add_special = false, .literal = {&all, 1}});
  if (ids.size() != 1)
    fail_usage("the choice {} has {} tokens, but a mask holds one. Use another word.", excerpt(choice),
               ids.size());
  if (plan.model->tokenizer.is_special(ids[0]) || ids[0] >= plan.model->config().vocabulary)
    fail_usage("the model has no token for the choice {}. Use another word.", excerpt(choice));
  if (std::ranges::count(plan.choices, ids) > 0)
    fail_usage("the choice {} is the same token to this model as an earlier one", excerpt(choice));
  return ids[0];
}

}  // namespace

void plan_masks(Plan& plan) {
  const Model& model = *plan.model;
  const Request& request = plan.request;
  const std::optional<TokenId> mask = model.tokenizer.mask_token();
  const std::string_view spelling = mask ? model.tokenizer.spelling(*mask) : "";
  refuse_text_settings(request);
  plan.prompt = model.prompts.build(with_masks_allowed(request.prompt, spelling));
  check_fits(model.config(), "the prompt", plan.prompt.ids.size());
  const bool lacks_mask = !mask || std::ranges::count(plan.prompt.ids, *mask) == 0;
  if ((request.max_tokens == 0U || (request.may_only_read && lacks_mask)) && request.choices.empty()) return;

  if (!mask)
    fail_usage("this encoder's tokenizer has no mask token, so it can fill nothing. Use attn-run embed.");
  for (size_t position = 0; position < plan.prompt.ids.size(); ++position) {
    if (plan.prompt.ids[position] == mask) plan.masks.push_back(position);
  }
  plan.max_tokens = plan.masks.size();
  if (plan.masks.empty()) {
    fail_usage(
        "the prompt has no {0}, and this model is an encoder, which only fills masks. Write one, as in "
        "\"Paris is the {0} of France.\", or use attn-run embed for the text's vector.",
        spelling);
  }
  if (!request.choices.empty() && plan.masks.size() > 1)
    fail_usage("choices fill one mask, but the prompt has {}", plan.masks.size());
  for (const std::string& choice : request.choices)
    plan.choices.push_back({choice_token(plan, spelling, choice)});
}

MaskFilling::MaskFilling(const Plan& plan, uint64_t seed, Result& result, Hooks own)
    : Sequence(plan.prompt.ids, std::move(own)), plan_(plan), seed_(seed), result_(result) {
  types = plan.prompt.types;
  if (!plan.masks.empty()) logit_rows = {plan.masks.front(), plan.masks.back() + 1};
}

bool MaskFilling::skips(size_t position) const { return !std::ranges::binary_search(plan_.masks, position); }

void MaskFilling::read(size_t /*position*/, Rows logits, const Compute& compute) {
  const Kernels& kernels = *compute.kernels;
  for (size_t i = 0; i < logits.rows; ++i) check_logits(kernels, logits[i], plan_.masks[i]);
  if (!plan_.choices.empty()) {
    const double normalizer = log_normalizer(kernels, logits[0]);
    for (const auto& choice : plan_.choices)
      result_.choice_logprobs.push_back(logits[0][choice[0]] - normalizer);
    return;
  }
  const Sampler sampler(plan_.sampling, seed_, tokens);
  for (size_t i = 0; i < logits.rows; ++i) {
    const std::span<float> row = logits[i];
    const std::vector<float> untouched(row.begin(), plan_.request.logprobs ? row.end() : row.begin());
    const TokenId token = result_.token_ids.emplace_back(sampler.pick(kernels, row, plan_.masks[i]));
    if (plan_.request.logprobs) result_.add_logprobs(kernels, untouched, token, *plan_.request.logprobs);
    result_.text += (i > 0 ? " " : "") + trimmed_word(plan_.model->tokenizer.decode({&token, 1}));
  }
  result_.stopped = true;
}

std::string filled_text(const Plan& plan, std::span<const TokenId> fills) {
  std::vector<TokenId> ids = plan.prompt.ids;
  for (size_t i = 0; i < fills.size(); ++i) ids[plan.masks[i]] = fills[i];
  StreamDecoder decoder(plan.model->tokenizer, false);
  std::string text;
  for (const TokenId id : ids) text += decoder.push(id);
  return text + decoder.finish();
}

}  // namespace attn_run
