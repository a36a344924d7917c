#include "routes.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

#include "answers.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/utf8.h"
#include "attn_run/loader/pipeline.h"
#include "attn_run/openai/stream.h"
#include "guard.h"
#include "page/page.h"

namespace attn_run::server {
namespace {

constexpr std::string_view event_stream = "text/event-stream; charset=utf-8";
constexpr std::string_view one_model = "/v1/models/";

// Each takes about 200 bytes until the reply is sent.
void check_logprob_count(openai::Answers answers) {
  constexpr uint64_t most = 4'000'000;
  uint64_t count = 0;
  for (const auto& answer : answers) {
    const Plan& plan = answer->plan();
    if (plan.request.logprobs)
      count += (plan.request.echo ? plan.most_tokens() : plan.max_tokens) * (*plan.request.logprobs + 1);
  }
  if (count <= most) return;
  fail("`logprobs` could give {} numbers, and the limit is {}. Ask for fewer, or lower `max_tokens`.",
       with_commas(count), with_commas(most));
}

void stream_answers(Engine& engine, Exchange& exchange, Answers& answers, openai::Stream& stream) {
  try {
    answers.run(engine, exchange, [&](std::span<const Answers::Piece> pieces) {
      for (const Answers::Piece& piece : pieces) stream.add(piece.index, piece.result, piece.is_last);
      exchange.stream(event_stream, stream.take_events());
    });
  } catch (const HungUp&) {
    throw;
  } catch (...) {
    // Up to the first piece, it can still have a status of its own.
    if (!exchange.is_streaming()) throw;
    stream.add_error(Refusal::of_current_exception().to_json());
    exchange.stream(event_stream, stream.take_events());
  }
}

}  // namespace

Routes::Routes(Engine& engine, const Settings& settings)
    : engine_(engine),
      settings_(settings),
      model_name_(show_stray_bytes(engine.model().name)),
      started_(std::time(nullptr)),
      next_number_(derive_seed(std::random_device()(), std::random_device()())),
      queue_(engine.options().batch_size + settings.max_queue),
      recorder_bytes_(*engine.options().cache_bytes) {}

void Routes::handle(Exchange& exchange) {
  struct Route {
    std::string_view method;
    std::string_view path;
    void (Routes::*run)(Exchange&);
    bool is_public = false;
  };
  using enum openai::Endpoint;
  static constexpr auto routes = std::to_array<Route>({
      {"GET", "/", &Routes::page, true},
      {"GET", "/health", &Routes::health, true},
      {"GET", "/v1/models", &Routes::models},
      {"GET", one_model, &Routes::models},
      {"POST", "/v1/chat/completions", &Routes::complete<chat>},
      {"POST", "/v1/completions", &Routes::complete<completions>},
      {"POST", "/v1/responses", &Routes::complete<responses>},
      {"POST", "/v1/embeddings", &Routes::embeddings},
      {"POST", "/v1/rerank", &Routes::rerank},
      {"POST", "/attention", &Routes::attention},
      {"POST", "/tokenize", &Routes::tokenize},
      {"POST", "/detokenize", &Routes::detokenize},
      {"GET", "/tokenizer_info", &Routes::tokenizer_info},
  });
  const std::string_view path = exchange.path().starts_with(one_model) ? one_model : exchange.path();
  const auto* route = std::ranges::find(routes, path, &Route::path);
  check_client(exchange, settings_, route != routes.end() && route->is_public);
  if (route == routes.end()) {
    throw Refusal{404, "not_found",
                  fmt::format("there is nothing at {}. An OpenAI client's base URL ends in /v1, as in "
                              "/v1/chat/completions, /v1/completions, /v1/responses and /v1/models.",
                              excerpt(show_stray_bytes(path)))};
  }
  if (route->method != (exchange.method() == "HEAD" ? "GET" : exchange.method()))
    throw Refusal{405, "method_not_allowed", fmt::format("{} takes only {}.", route->path, route->method)};
  (this->*route->run)(exchange);
  spdlog::debug("answered {} {}", route->method, route->path);
}

void Routes::answer(Exchange& exchange, openai::Endpoint endpoint) {
  Json body = read_json_body(exchange);
  check_fits(exchange, writes_text(engine_.model().config()));
  const Hooks hooks{.editor = take_ablation(body)};
  const bool streams = JsonObject(body).get("stream", false);
  body.erase("stream");
  body.erase("stack");
  if (find_field(body, "model") == nullptr) body["model"] = model_name_;
  openai::Call call = openai::parse(endpoint, body, settings_.defaults, engine_.model(), queue_.total());
  const openai::Form form = call.form;
  const openai::Stamp stamp{next_number_++, std::time(nullptr)};

  Answers answers(queue_, call.requests.size() * form.choices_per_prompt);
  openai::plan_choices(std::move(call), engine_.planner(), default_seed(stamp.number),
                       [&](const std::shared_ptr<const Plan>& plan, uint64_t seed, size_t sample) {
                         answers.add(std::make_shared<Answer>(plan, seed, sample, hooks));
                       });
  check_logprob_count(answers.all());
  if (streams) {
    const auto stream = openai::make_stream(form, stamp, answers.all());
    return stream_answers(engine_, exchange, answers, *stream);
  }
  answers.run(engine_, exchange);
  exchange.reply(openai::response(form, stamp, answers.all()));
}

void Routes::page(Exchange& exchange) { exchange.reply("text/html; charset=utf-8", playground_page); }

void Routes::health(Exchange& exchange) {
  try {
    engine_.model().weights.store.check_unchanged();
  } catch (const Error&) {
    throw Refusal{503, "model_changed", "the model's file was written to. Restart the server."};
  }
  exchange.reply({{"status", "ok"}, {"answers", queue_.used()}});
}

// As in a body, any name means the one model.
void Routes::models(Exchange& exchange) {
  const Model& model = engine_.model();
  const Json entry{{"id", model_name_},
                   {"object", "model"},
                   {"created", started_},
                   {"owned_by", "attn-run"},
                   {"max_model_len", model.config().context},
                   {"layers", model.config().layers()},
                   {"heads", model.config().attention.heads},
                   {"precision", model.precision},
                   {"chat_template", !model.prompts.format().chat_template.empty()}};
  const bool names_one = exchange.path().size() > one_model.size();
  exchange.reply(names_one ? entry : Json{{"object", "list"}, {"data", Json::array({entry})}});
}

void Routes::check_fits(const Exchange& exchange, bool fits) const {
  if (fits) return;
  const Model& model = engine_.model();
  const Config& config = model.config();
  const char* advice = writes_text(config) ? "it writes text. Use /v1/chat/completions or /v1/completions."
                       : reranks(config)   ? "it reranks. Use /v1/rerank."
                       : config.head == Head::labels ? "it gives labels. Use the command attn-run classify."
                                                     : "it embeds. Use /v1/embeddings.";
  throw Refusal{400, "model_not_supported",
                fmt::format("{} cannot answer {}: {}", model_name_, exchange.path(), advice), "model"};
}

void Routes::tokenize(Exchange& exchange) {
  const Json body = read_json_body(exchange);
  const JsonObject fields(body);
  const std::vector<TokenId> ids = engine_.model().tokenizer.encode(
      fields.need<std::string>("prompt"), {.add_special = fields.get("add_special_tokens", true)});
  exchange.reply({{"tokens", ids}, {"count", ids.size()}});
}

void Routes::detokenize(Exchange& exchange) {
  const Json body = read_json_body(exchange);
  const Tokenizer& tokenizer = engine_.model().tokenizer;
  const auto ids = in_setting("tokens", [&] { return parse_token_ids(body.value("tokens", Json())); });
  if (!ids.empty() && std::ranges::max(ids) >= tokenizer.size())
    fail("`tokens` has the id {}, but the last is {}", std::ranges::max(ids), tokenizer.size() - 1);
  exchange.reply({{"prompt", tokenizer.decode(ids)}});
}

void Routes::tokenizer_info(Exchange& exchange) {
  const PromptFormat& format = engine_.model().prompts.format();
  Json info(format.special_tokens);
  if (!format.chat_template.empty()) info["chat_template"] = format.chat_template;
  exchange.reply(info);
}

std::shared_ptr<Hook> Routes::take_ablation(Json& body) const {
  const auto heads = JsonObject(body).get<std::string>("ablate", "");
  body.erase("ablate");
  if (heads.empty()) return nullptr;
  return engine_.ablation(heads, requested_stack(JsonObject(body)));
}

AttentionKind Routes::requested_stack(const JsonObject& body) const {
  const auto stack = body.get<std::string>("stack", std::string(name_of(engine_.stack())));
  return choose_kind(engine_.model().config(),
                     in_setting("stack", [&] { return parse_attention_kind(stack); }));
}

uint64_t Routes::default_seed(uint64_t number) const {
  return settings_.random_seeds ? derive_seed(number, 0) : 0;
}

}  // namespace attn_run::server
