// One text as it is generated. Plain decoding runs one row, picks a token from its logits, and makes that the
// next row. Two things let a step bring several tokens, and both must change no result:
//
//   - Speculative decoding. Guessed tokens follow the last real one in the same step. Their rows are read in
//     order, and each guess stands only if the sampler, whose noise depends on the position alone, picks it
//     anyway. The first wrong guess is cut off, with all after it.
//   - Forced tokens. Where a schema allows one continuation, it is appended without asking the model. Its
//     rows still run, for their keys and values, and their logits are read only for log-probabilities.
//
// So `tokens` is the prompt, the output and any draft, and length() is where the draft starts.
#include "generation.h"

#include <algorithm>
#include <cmath>

#include "attn_run/generate/logits.h"
#include "stop_text.h"

namespace attn_run {

Generation::Generation(const Plan& plan, uint64_t seed, Result& result, Hooks own)
    : Sequence(plan.start(), std::move(own)),
      plan_(plan),
      model_(*plan.model),
      result_(result),
      rules_(plan_),
      sampler_(plan_.sampling, seed, plan_.start()),
      decoder_(model_.tokenizer, plan_.continues_text()) {
  source = plan.source();
  if (plan_.schema)
    matcher_.emplace(plan_.schema, SchemaMatcher::lead_after(model_.tokenizer.bytes(plan_.start().back())));
  if (plan_.max_tokens == 0) end(false);
  append_forced_tokens();
  ask_for_rows();
}

std::string_view Generation::settled_text() const {
  return ended_ ? result_.text : before_possible_stop(result_.text, rules_.stops());
}

void Generation::check_complete() const {
  if (!matcher_ || plan_.request.partial_json || (result_.stopped && matcher_->complete())) return;
  const std::string tokens_written = with_commas(result_.token_ids.size());
  if (plan_.request.json_schema) {
    fail(
        "the JSON was cut short after {} tokens. Raise the most tokens (`max_tokens`), or bound the schema "
        "with maxLength and maxItems.",
        tokens_written);
  }
  if (matcher_->complete()) return;
  fail(
      "the text was cut short after {} tokens, before it matched the regex. Raise the most tokens "
      "(`max_tokens`), or bound the regex with counts such as {{1,20}}.",
      tokens_written);
}

size_t Generation::best_logits() const {
  if (matcher_ || plan_.request.logprobs || rules_.may_change_logits()) return all_logits;
  return sampler_.choices().value_or(all_logits);
}

Drafting* Generation::drafting() {
  if (!plan_.request.draft || ended_ || computed() + 1 != tokens.size() || tokens.size() != length())
    return nullptr;
  drafting_.room = plan_.max_tokens - result_.token_ids.size() - 1;
  return &drafting_;
}

void Generation::read(size_t position, Rows logits, const Compute& compute) {
  // A row counts only while the tokens up to it stand.
  for (size_t i = 0; i < logits.rows && position + i < std::min(computed(), length()); ++i) {
    read_row(position + i, logits[i], *compute.kernels);
  }
  cut(length());
  ask_for_rows();
}

void Generation::read_row(size_t position, std::span<float> logits, const Kernels& kernels) {
  const bool was_forced = position + 1 < length();
  if (ended_ && !was_forced) return;
  check_logits(kernels, logits, position);
  if (was_forced) {
    if (plan_.request.logprobs)
      record_logprobs(logits, result_.token_ids[position + 1 - plan_.start().size()], kernels);
    return;
  }
  const std::vector<float> untouched(logits.begin(), plan_.request.logprobs ? logits.end() : logits.begin());
  const TokenId token = pick(position, logits, kernels);
  const std::vector<TokenId>& ends = model_.defaults.end_tokens;
  const bool is_end = (!plan_.request.ignore_eos || matcher_) && std::ranges::count(ends, token) > 0;
  // Evaluation harnesses find the end of an echoed prompt by counting back one token, whichever it is.
  const bool lists_end = plan_.request.echo && plan_.request.logprobs && !matcher_;
  const bool stopped = !rules_.is_cut_off(result_.token_ids.size());
  if (is_end && !lists_end) return end(stopped);
  if (plan_.request.logprobs) record_logprobs(untouched, token, kernels);
  append(token);
  is_end ? end(stopped) : append_forced_tokens();
}

TokenId Generation::pick(size_t position, std::span<float> logits, const Kernels& kernels) {
  if (matcher_) {
    const std::vector<TokenId>& ends = model_.defaults.end_tokens;
    std::vector<float> kept;
    for (const TokenId token : ends) kept.push_back(matcher_->complete() ? logits[token] : -INFINITY);
    matcher_->mask(logits);
    for (size_t i = 0; i < ends.size(); ++i) logits[ends[i]] = kept[i];
  }
  rules_.add_biases(std::span(tokens).first(position + 1), logits);
  rules_.ban_and_force(std::span(tokens).first(position + 1), logits);
  return sampler_.pick(kernels, logits, position);
}

void Generation::append(TokenId token) {
  if (length() == tokens.size() || tokens[length()] != token) {
    cut(length());
    tokens.push_back(token);
  }
  result_.token_ids.push_back(token);
  sampler_.accept(token);
  std::string piece = decoder_.push(token);
  if (matcher_) piece.erase(0, matcher_->accept(token));
  if (append_until_stop(result_.text, piece, rules_.stops())) {
    ended_ = result_.stopped = true;
  } else if (matcher_ && matcher_->finished()) {
    end(true);
  } else if (result_.token_ids.size() == plan_.max_tokens) {
    end(false);
  }
}

void Generation::append_forced_tokens() {
  if (!matcher_ || ended_) return;
  for (const TokenId token : matcher_->forced()) {
    if (!ended_) append(token);
  }
}

void Generation::end(bool stopped) {
  result_.text += decoder_.finish();
  result_.stopped = stopped;
  ended_ = true;
}

void Generation::record_logprobs(std::span<const float> logits, TokenId token, const Kernels& kernels) {
  result_.add_logprobs(kernels, logits, token, *plan_.request.logprobs);
}

void Generation::ask_for_rows() {
  const size_t unscored = plan_.request.logprobs ? result_.token_ids.size() - result_.logprobs.size() : 0;
  logit_rows = {length() - 1 - unscored, ended_ ? length() - 1 : length()};
  // At the end, the rows that nobody will read are not run. A reader sees even the last token's.
  const bool only_reads = result_.token_ids.empty();
  if (ended_ && !only_reads && !hooks.reader) cut(std::max(computed(), unscored > 0 ? length() - 1 : 1));
}

}  // namespace attn_run
