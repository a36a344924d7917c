// POST /attention: `generate --dump-attention`, with the options as members of the body.
#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "answers.h"
#include "attn_run/base/json_object.h"
#include "attn_run/report/dump.h"
#include "guard.h"
#include "routes.h"

namespace attn_run::server {
namespace {

constexpr auto dump_fields = std::to_array<std::string_view>(
    {"format", "heads", "queries", "merge_heads", "top_keys", "stack", "model"});

Request dump_request(const Json& body, Request request) {
  const auto is_given = [&](std::string_view name) { return find_field(body, name) != nullptr; };
  if (std::ranges::count_if(prompt_fields, is_given) != 1)
    fail("expected exactly one of prompt, prompt_ids and messages");
  set_prompt(request.prompt, body, *std::ranges::find_if(prompt_fields, is_given));
  for (const auto& member : body.items()) {
    const std::string& name = member.key();
    const auto field = std::ranges::find(request_fields(), name, &RequestField::name);
    if (member.value().is_null() || set_field(request, name, member.value())) continue;
    if (field != request_fields().end()) {
      in_setting(name, [&] { field->set(request, member.value()); });
    } else if (std::ranges::count(prompt_fields, name) + std::ranges::count(dump_fields, name) == 0 &&
               !joins_messages(body, name)) {
      throw Error(excerpt(name) + " is not a field of a request or a dump; leave it out", Error::Kind::usage,
                  name);
    }
  }
  request.may_only_read = true;
  if (request.samples > 1) fail("a dump holds one text, so it takes no `samples`");
  return request;
}

// Whether the member is `second`, and not `first`.
bool is_second(const JsonObject& body, std::string_view name, std::string_view first,
               std::string_view second) {
  const auto value = body.need<std::string>(name);
  in_setting(name, [&] {
    if (value != first && value != second)
      fail("expected {} or {}, but found {}", first, second, excerpt(value));
  });
  return value == second;
}

Selection dump_selection(const JsonObject& body, const Config& config, AttentionKind kind) {
  const auto heads = body.get<std::string>("heads", "*.*");
  const auto queries = body.get<std::string>("queries", "all");
  Selection selection{in_setting("heads", [&] { return parse_head_set(heads, config, kind); }),
                      in_setting("queries", [&] { return Queries::parse(queries); })};
  if (body.raw("merge_heads") != nullptr)
    selection.merge = is_second(body, "merge_heads", "mean", "max") ? Merge::max : Merge::mean;
  selection.top_keys = std::min(body.get<size_t>("top_keys", 0), config.context);
  selection.kind = kind;
  return selection;
}

}  // namespace

void Routes::attention(Exchange& exchange) {
  Json body = read_json_body(exchange);
  const std::shared_ptr<Hook> ablation = take_ablation(body);
  const JsonObject fields(body);
  const bool as_page = fields.raw("format") != nullptr ? is_second(fields, "format", "json", "html")
                                                       : exchange.header("Accept").starts_with("text/html");
  Answers answers(queue_, 1);
  const auto plan = engine_.plan(dump_request(body, settings_.defaults));
  Selection selection = dump_selection(fields, engine_.model().config(), requested_stack(fields));
  selection.for_viewer = as_page;
  const auto recorder = engine_.recorder(*plan, selection);
  check_dump(recorder->outline(), recorder->most_tokens(), as_page ? "attention.html" : "-",
             settings_.max_dump_size);
  const Quota::Share memory(recorder_bytes_,
                            std::min<uint64_t>(recorder->most_bytes(), recorder_bytes_.total()));

  const uint64_t seed = plan->request.seed.value_or(default_seed(next_number_++));
  answers.add(std::make_shared<Answer>(plan, seed, 0, Hooks{ablation, recorder}));
  answers.run(engine_, exchange);

  // On this thread alone, since the others may be in a step.
  OutputFile out([&](std::string_view part) {
    exchange.stream(as_page ? "text/html; charset=utf-8" : "application/json", part);
  });
  write_dump(recorder->map(answers.all().front()->prompt_and_output()),
             as_page ? DumpFormat::html : DumpFormat::json, out, 1);
}

}  // namespace attn_run::server
