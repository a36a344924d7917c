// /v1/embeddings and /v1/rerank. A connection's own thread tokenizes, and each text is a job, so that the
// texts of all clients fill the same steps.
#include "attn_run/openai/texts.h"

#include <nlohmann/json.hpp>

#include "answers.h"
#include "attn_run/base/json_object.h"
#include "attn_run/engine/text_job.h"
#include "guard.h"
#include "routes.h"

namespace attn_run::server {
namespace {

// A text is much less work than an answer, so this many take one place in the queue.
constexpr size_t texts_per_place = 64;

// The jobs of one request. Those that are not done when this goes are cancelled.
class TextJobs {
 public:
  TextJobs(Quota& queue, size_t count)
      : waiting_(std::make_shared<Waiting>(
            queue, std::min<uint64_t>(divide_up(count, texts_per_place), queue.total()), count)) {}
  TextJobs(const TextJobs&) = delete;
  TextJobs& operator=(const TextJobs&) = delete;
  ~TextJobs() {
    for (const auto& job : jobs) job->cancel();
  }

  void submit(Engine& engine, const std::shared_ptr<TextJob>& job) {
    tokens += job->tokens().size();
    job->on_step = [waiting = waiting_, &own = *job] {
      if (!own.done() || --waiting->left > 0) return;
      waiting->places.give_back(waiting->place_count);
      waiting->ended.set();
    };
    engine.submit(jobs.emplace_back(job));
  }

  void wait(Exchange& exchange) const {
    exchange.wait_for(waiting_->ended);
    for (const auto& job : jobs) check_job(*job);
  }

  // Under the list of `results`, whose entries have an `index`.
  void note_truncation(Json& results) const {
    for (Json& result : results) {
      if (const size_t cut = jobs[result["index"].get<size_t>()]->truncated_tokens(); cut > 0)
        result["truncated_tokens"] = cut;
    }
  }

  std::vector<std::shared_ptr<TextJob>> jobs;
  size_t tokens = 0;

 private:
  // Cancelled jobs keep it, and their places, up to the step that frees them.
  struct Waiting {
    Waiting(Quota& queue, uint64_t taken, size_t count)
        : places(queue, taken), place_count(taken), left(count) {}

    Quota::Share places;
    uint64_t place_count;
    std::atomic<size_t> left;
    Event ended;
  };

  std::shared_ptr<Waiting> waiting_;
};

}  // namespace

void Routes::embeddings(Exchange& exchange) {
  const Json body = read_json_body(exchange);
  check_fits(exchange, embeds(engine_.model()));
  const auto call = openai::EmbeddingsCall::parse(body);
  const TextReader reader(engine_.planner().shared_model(), TextTask::embed, TextSettings::from_json(body));
  const auto name = JsonObject(body).get("model", model_name_);
  TextJobs all(queue_, call.texts.size());
  for (const std::string& text : call.texts)
    all.submit(engine_,
               in_context(
                   fmt::format("input[{}]", all.jobs.size()), [&] { return reader.job(text); }, "input"));
  all.wait(exchange);
  std::vector<std::span<const float>> vectors;
  for (const auto& job : all.jobs) vectors.push_back(job->values());
  Json response = call.response(name, vectors, all.tokens);
  all.note_truncation(response["data"]);
  exchange.reply(response);
}

void Routes::rerank(Exchange& exchange) {
  const Json body = read_json_body(exchange);
  check_fits(exchange, reranks(engine_.model().config()));
  const auto call = openai::RerankCall::parse(body);
  const TextReader reader(engine_.planner().shared_model(), TextTask::classify,
                          TextSettings::from_json(body));
  // The query is tokenized with each document.
  if (call.query.size() * call.documents.size() > 16 * settings_.max_body_size) {
    fail("`query` has {}, which is too much for {} documents. Shorten it, or send them in parts.",
         format_size(call.query.size()), with_commas(call.documents.size()));
  }
  const auto name = JsonObject(body).get("model", model_name_);
  TextJobs all(queue_, call.documents.size());
  for (const std::string& document : call.documents) all.submit(engine_, reader.job(call.query, document));
  all.wait(exchange);
  std::vector<float> scores;
  for (const auto& job : all.jobs) scores.push_back(job->score());
  Json response = call.response(name, scores, all.tokens);
  all.note_truncation(response["results"]);
  exchange.reply(response);
}

}  // namespace attn_run::server
