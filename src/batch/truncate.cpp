#include "truncate.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/utf8.h"

namespace attn_run::batch {
namespace {

size_t room_for_output(const Plan& plan) {
  if (plan.model->config().has(Stack::encoder)) return 0;  // the prompt has the context to itself
  if (plan.choices.empty()) return plan.request.max_tokens.value_or(1);
  return plan.max_tokens + (plan.end_of_turn ? 1 : 0);
}

// The start of `text` that its first `count` tokens cover, in whole characters.
std::string first_tokens(const Tokenizer& tokenizer, const std::string& text, std::span<const TokenId> ids,
                         size_t count) {
  const size_t bytes = tokenizer.transcribe(ids.first(count + 1)).offsets[count].begin;
  return text.substr(0, valid_utf8_prefix(std::string_view(text).substr(0, bytes)));
}

// An encoder's tokenizer drops accents, runs of spaces and more, so its tokens do not say where they came
// from. This looks for the shortest start of `text` that gives the first `count` of them.
std::string first_tokens_by_search(const Tokenizer& tokenizer, std::string_view text,
                                   std::span<const TokenId> ids, size_t count) {
  const auto start = [&](size_t bytes) { return text.substr(0, valid_utf8_prefix(text.substr(0, bytes))); };
  const auto is_enough = [&](size_t bytes) {
    const Range all{0, start(bytes).size()};
    const auto found = tokenizer.encode(start(bytes), {.add_special = false, .literal = {&all, 1}});
    return found.size() >= count && std::ranges::equal(std::span(found).first(count), ids.first(count));
  };
  size_t too_few = 0;
  size_t enough = count;
  while (enough < text.size() && !is_enough(enough)) enough = 2 * (too_few = enough);
  while (too_few + 1 < enough) {
    const size_t middle = (too_few + enough) / 2;
    (is_enough(middle) ? enough : too_few) = middle;
  }
  return std::string(start(enough));
}

}  // namespace

Fitted plan_truncated(const Planner& planner, const Json& fields, const std::string& field,
                      const std::function<Request(const Json& fields)>& make_request) {
  const Model& model = planner.model();
  const size_t context = model.config().context;
  const auto plan_if_it_fits = [&](const Json& row) -> std::shared_ptr<const Plan> {
    try {
      auto plan = planner.plan(make_request(row));
      return room_for_output(*plan) <= context - plan->prompt.ids.size() ? plan : nullptr;
    } catch (const Error&) {
      return nullptr;  // If length was not the cause, the shortest prompt shows it again.
    }
  };
  if (auto whole = plan_if_it_fits(fields)) return {whole};

  if (find_field(fields, field) == nullptr) planner.plan(make_request(fields));
  const auto text = in_setting("truncate", [&] { return JsonObject(fields).need<std::string>(field); });
  const Range all{0, text.size()};
  const std::vector<TokenId> ids = model.tokenizer.encode(text, {.add_special = false, .literal = {&all, 1}});
  Json row = fields;
  Fitted best;
  // Bisection, since a template may use the field twice, or change it.
  for (size_t fits = 0, too_many = std::min(ids.size(), context + 1); fits + 1 < too_many;) {
    const size_t count = (fits + too_many) / 2;
    row[field] = model.config().has(Stack::encoder)
                     ? first_tokens_by_search(model.tokenizer, text, ids, count)
                     : first_tokens(model.tokenizer, text, ids, count);
    auto plan = plan_if_it_fits(row);
    (plan ? fits : too_many) = count;
    if (plan) best = {std::move(plan), ids.size() - count};
  }
  if (best.plan) return best;
  const auto shortest = planner.plan(make_request(row));
  fail(
      "even with {} cut to one token, the prompt has {} tokens and the output may have {}, but the context "
      "holds {}. Lower the most tokens (`max_tokens`).",
      excerpt(field), with_commas(shortest->prompt.ids.size()), with_commas(room_for_output(*shortest)),
      with_commas(context));
}

}  // namespace attn_run::batch
