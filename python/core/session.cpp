#include "session.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <nlohmann/json.hpp>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/json_object.h"
#include "attn_run/engine/score_job.h"
#include "attn_run/engine/text_job.h"
#include "attn_run/inspect/citation.h"
#include "cli/dump_options.h"
#include "keywords.h"
#include "relay.h"

namespace attn_run::python {
namespace {

// As in a batch, rows that sample get seeds of their own: with one seed they would all draw the same noise.
uint64_t seed_of(const Plan& plan, std::optional<uint64_t> row) {
  const uint64_t seed = plan.request.seed.value_or(0);
  return row && plan.sampling.temperature > 0 ? derive_seed(seed, *row) : seed;
}

// Whether there is nothing to look at unless the model answers.
bool needs_output(const Request& request, const Selection& selection, const Config& config) {
  if (!request.choices.empty() || request.json_schema || request.regex) return true;
  // An encoder fills its masks in the same step.
  if (selection.kind == AttentionKind::encoder) return !config.has(Stack::decoder);
  return config.is_encoder_decoder() || selection.queries.kind == Queries::Kind::answer ||
         selection.queries.kind == Queries::Kind::generated;
}

}  // namespace

// Filled by the thread that steps.
struct Ticket::Mailbox {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::string> pieces;
  size_t jobs_left = 0;

  void post(std::string piece, bool ends_job) {
    if (piece.empty() && !ends_job) return;
    const std::scoped_lock lock(mutex);
    if (!piece.empty()) pieces.push_back(std::move(piece));
    if (ends_job) --jobs_left;
    if (jobs_left == 0 || !pieces.empty()) changed.notify_all();
  }
};

Ticket::Ticket(std::shared_ptr<const Session> session)
    : session_(std::move(session)), mailbox_(std::make_shared<Mailbox>()) {}

Ticket::Mailbox& Ticket::mailbox() const {
  if (session_->was_forked())
    fail("this request was started before the process forked, and runs in the parent. Start it again here.");
  return *mailbox_;
}

bool Ticket::wait(double seconds) const {
  Mailbox& box = mailbox();
  const auto has_news = [&] { return box.jobs_left == 0 || !box.pieces.empty(); };
  std::unique_lock lock(box.mutex);
  if (seconds == 0) return has_news();  // even a wait of no time would sleep for the timer's slack
  return box.changed.wait_for(lock, std::chrono::duration<double>(seconds), has_news);
}

std::optional<std::string> Ticket::take_piece() {
  Mailbox& box = mailbox();
  const std::scoped_lock lock(box.mutex);
  if (box.pieces.empty()) return std::nullopt;
  std::string piece = std::move(box.pieces.front());
  box.pieces.pop_front();
  return piece;
}

void Ticket::cancel() {
  for (const auto& job : jobs_) job->cancel();
}

struct Session::Shared {
  explicit Shared(EngineOptions given) : options(std::move(given)), engine(options) {}
  Shared(Model model, EngineOptions given) : options(std::move(given)), engine(std::move(model), options) {}

  void step_until_closed() {
    while (!closed && !is_exiting()) {
      try {
        if (!engine.step()) engine.wait_for_jobs(std::chrono::milliseconds(250));
      } catch (const std::exception&) {
        // The next step ends the jobs that were in this one, with its message.
      }
    }
  }

  EngineOptions options;
  Engine engine;
  std::atomic<bool> closed = false;
  std::atomic<size_t> running = 0;
};

Session::Session(std::shared_ptr<Shared> shared) : shared_(std::move(shared)), process_(getpid()) {
  run_in_background([shared = shared_] { shared->step_until_closed(); });
}

Session::~Session() {
  if (was_forked()) return;
  shared_->closed = true;
  shared_->engine.submit(std::make_shared<Job>());  // wakes the thread, which then frees the model
}

Chore Session::open(const std::string& keywords) {
  return Chore([options = read_engine_options(keywords)](const Progress& progress) mutable {
    options.progress = progress;
    return std::shared_ptr<Session>(new Session(std::make_shared<Shared>(options)));
  });
}

bool Session::was_forked() const { return getpid() != process_; }

Chore Session::reopen() const {
  return Chore([old = shared_](const Progress& progress) {
    EngineOptions options = old->options;
    options.progress = progress;
    return std::shared_ptr<Session>(new Session(std::make_shared<Shared>(old->engine.model(), options)));
  });
}

const Engine& Session::engine() const { return shared_->engine; }
std::string Session::describe() const { return dump_json(shared_->engine.describe()); }
size_t Session::batch_size() const { return shared_->options.batch_size; }
bool Session::wants_jobs() const { return shared_->engine.wants_jobs(); }
size_t Session::running() const { return shared_->running; }

std::unique_ptr<Ticket> Session::start(std::vector<std::shared_ptr<Job>> jobs,
                                       const std::function<std::string()>& new_text,
                                       const Relay* relay) const {
  std::unique_ptr<Ticket> ticket(new Ticket(shared_from_this()));
  ticket->mailbox_->jobs_left = jobs.size();
  ticket->jobs_ = std::move(jobs);
  for (const auto& job : ticket->jobs_) {
    job->on_step = [job = job.get(), box = ticket->mailbox_,
                    running = relay != nullptr ? nullptr : &shared_->running, new_text] {
      if (running != nullptr && job->done()) --*running;
      box->post(new_text && !job->failed() ? new_text() : "", job->done());
    };
    if (relay == nullptr) ++shared_->running;
    relay != nullptr ? relay->submit(job) : shared_->engine.submit(job);
  }
  return ticket;
}

bool Session::reranks() const { return attn_run::reranks(shared_->engine.model().config()); }

TextReader Session::text_reader(const std::string& keywords, bool embeds) const {
  return {shared_->engine.planner().shared_model(), embeds ? TextTask::embed : TextTask::classify,
          TextSettings::from_json(parse_json(keywords))};
}

std::unique_ptr<Ticket> Session::read_texts(const TextReader& reader, const std::string& rows,
                                            std::optional<size_t> first) const {
  const auto in_row = [first](size_t index, auto work) {
    return first ? in_context(fmt::format("rows[{}]", *first + index), work) : work();
  };
  std::vector<std::shared_ptr<TextJob>> jobs;
  for (const Json& row : parse_json(rows)) {
    const JsonObject texts(row);
    jobs.push_back(in_row(jobs.size(), [&] {
      return reader.job(texts.need<std::string>("text"), texts.find<std::string>("pair"));
    }));
  }
  auto ticket = start({jobs.begin(), jobs.end()});
  ticket->result = [jobs] {
    Json all = Json::array();
    for (const auto& job : jobs) all.push_back(job->to_json());
    return dump_json(all);
  };
  ticket->vectors = [jobs, in_row] {
    Floats all;
    for (size_t i = 0; i < jobs.size(); ++i) {
      const std::span<const float> vector = in_row(i, [&] { return jobs[i]->values(); });
      all.values.insert(all.values.end(), vector.begin(), vector.end());
    }
    return all;
  };
  return ticket;
}

std::unique_ptr<Ticket> Session::generate(const std::string& keywords, std::optional<uint64_t> row,
                                          bool streams, const Relay* relay) const {
  Request request = read_request(keywords);
  const Hooks hooks{.editor = relay != nullptr ? relay->hook() : nullptr};
  if (hooks.editor) request.draft = false;  // a hook would take the guesses for text
  const auto plan = shared_->engine.plan(std::move(request));
  if (streams && plan->request.samples > 1) fail_usage("a stream has one text, so it takes no `samples`");
  if (plan->has_idle_filter() && row.value_or(1) == 1)
    spdlog::warn("top_k, top_p and min_p do nothing while decoding is greedy. Set temperature above 0.");

  const uint64_t seed = seed_of(*plan, row);
  std::vector<std::shared_ptr<Answer>> answers;
  for (size_t sample = 0; sample < plan->request.samples; ++sample)
    answers.push_back(std::make_shared<Answer>(plan, seed, sample, hooks));

  std::function<std::string()> new_text;
  if (streams) new_text = [answer = answers.front().get()] { return answer->take_new().text; };
  auto ticket = start({answers.begin(), answers.end()}, new_text, relay);
  ticket->result = [answers = std::move(answers)] {
    Json all = Json::array();
    for (const auto& answer : answers) all.push_back(answer->to_json());
    return dump_json(all);
  };
  return ticket;
}

std::unique_ptr<Ticket> Session::cite(const std::string& keywords, const std::string& cite_keywords,
                                      std::optional<uint64_t> row) const {
  const Json given = parse_exact_json(cite_keywords);
  const JsonObject own(given);
  const std::optional<size_t> top = own.find<size_t>("top");
  if (top == 0U) fail_usage("`top`: expected 1 or more, but found 0");
  CitePlan cited = plan_citation(
      shared_->engine.planner(),
      {own.need<std::string>("context"), read_request(keywords), own.find<std::string>("answer")});
  const uint64_t seed = seed_of(*cited.plan, row);
  const auto citation = std::make_shared<Citation>(std::move(cited), seed);
  auto ticket = start({citation});
  ticket->result = [citation, top] { return dump_json(citation->sources_json(top)); };
  return ticket;
}

std::unique_ptr<Ticket> Session::attend(const std::string& keywords, const std::string& dump_keywords) const {
  const Engine& engine = shared_->engine;
  const DumpOptions dumps = read_dump_options(dump_keywords);
  Selection selection = dumps.selection(engine, read_stack(dump_keywords));
  selection.for_viewer = true;
  Request request = read_request(keywords);
  request.may_only_read = true;
  if (!parse_json(keywords).contains("max_tokens") &&
      !needs_output(request, selection, engine.model().config()))
    request.max_tokens = 0;
  const auto plan = engine.plan(std::move(request));
  if (plan->request.samples > 1) fail_usage("attention is that of one text, so it takes no `samples`");
  const auto recorder = engine.recorder(*plan, selection);
  const auto answer =
      std::make_shared<Answer>(plan, plan->request.seed.value_or(0), 0, Hooks{.reader = recorder});

  auto ticket = start({answer});
  ticket->result = [answer] { return dump_json(answer->to_json()); };
  ticket->look = [answer, recorder, threads = engine.compute().threads, most = dumps.max_bytes()] {
    return Look{recorder->map(answer->prompt_and_output()), threads, most, answer->plan().model->files};
  };
  return ticket;
}

std::unique_ptr<Ticket> Session::score(const std::string& row, std::optional<bool> bos, bool truncate,
                                       bool allow_special) const {
  const auto job = std::make_shared<ScoreJob>(shared_->engine.model(), parse_exact_json(row),
                                              ScoreOptions{bos, truncate, allow_special});
  auto ticket = start({job});
  ticket->result = [job] { return dump_json(job->to_json()); };
  return ticket;
}

}  // namespace attn_run::python
