#include "relay.h"

#include <condition_variable>
#include <mutex>
#include <nlohmann/json.hpp>
#include <utility>

#include "attn_run/base/exact_json.h"
#include "attn_run/inspect/sites.h"
#include "attn_run/report/lens.h"
#include "keywords.h"
#include "session.h"

namespace attn_run::python {
namespace {

class LogitKeeper final : public Sequence {
 public:
  LogitKeeper(std::vector<TokenId> ids, Hooks own, std::shared_ptr<Floats> kept)
      : Sequence(std::move(ids), std::move(own)), kept_(std::move(kept)) {}

  void read(size_t position, Rows logits, const Compute& /*compute*/) override {
    if (reads_states) return;
    kept_->values.resize(logit_rows.size() * logits.columns);
    for (size_t r = 0; r < logits.rows; ++r)
      std::ranges::copy(logits[r], &kept_->values[(position - logit_rows.begin + r) * logits.columns]);
  }

 private:
  std::shared_ptr<Floats> kept_;
};

// Without a draft model, whose guesses a hook would take for text.
RunnerOptions plain_options(const Engine& engine) {
  RunnerOptions options = engine.options();
  options.draft = nullptr;
  return options;
}

}  // namespace

struct Relay::Channel final : Hook {
  enum class State { idle, stepping, visiting };

  explicit Channel(const Engine& engine) : runner(engine.model().weights, plain_options(engine)) {}

  bool wants(Site site, size_t layer) const override {
    return std::ranges::any_of(taps, [&](const auto& tap) { return tap.second.is_at(site, layer); });
  }
  bool wants_every_row() const override { return true; }

  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override {
    for (const auto& [list, tap] : taps) {
      if (!tap.is_at(site, layer)) continue;
      const auto copy = std::make_shared<Floats>(Floats{std::vector<float>(rows.size() * tap.columns())});
      tap.gather(values, copy->values);
      Visit visit{list, tap.name, tap.number, {}, copy};
      for (const Row& row : rows) visit.positions.push_back(row.position);
      if (!hand_over(State::visiting, std::move(visit))) fail<Error::Kind::cancelled>("it was cancelled");
      tap.scatter(copy->values, values);
    }
  }

  void step_on_demand() {
    std::unique_lock lock(mutex);
    if (!await_turn(lock)) return;
    lock.unlock();
    do {
      try {
        runner.step();
      } catch (const std::exception&) {
        // The next step ends the jobs that were in this one, with its message.
      }
    } while (hand_over(State::idle, std::nullopt));
  }

  // Gives Python its turn, and returns false if the turn will never come back.
  bool hand_over(State next, std::optional<Visit> visit) {
    std::unique_lock lock(mutex);
    state = next;
    waiting = std::move(visit);
    changed.notify_all();
    return await_turn(lock);
  }

  bool await_turn(std::unique_lock<std::mutex>& lock) {
    while (state != State::stepping && !closed && !is_exiting())
      changed.wait_for(lock, std::chrono::milliseconds(250));
    return !closed && !is_exiting();
  }

  Runner runner;
  std::vector<std::pair<size_t, Tap>> taps;  // each with its list

  std::mutex mutex;  // for the rest
  std::condition_variable changed;
  State state = State::idle;
  std::optional<Visit> waiting;  // that Python has not taken
  bool is_asked = false;         // Python has not yet seen the end of the step that it asked for
  bool closed = false;
};

Relay::Relay(std::shared_ptr<const Session> session, const std::vector<std::string>& site_lists)
    : session_(std::move(session)), channel_(std::make_shared<Channel>(session_->engine())) {
  const Config& config = session_->engine().model().config();
  for (size_t list = 0; list < site_lists.size(); ++list) {
    for (Tap& tap : parse_taps(site_lists[list], config, session_->engine().stack()))
      channel_->taps.emplace_back(list, std::move(tap));
  }
  run_in_background([channel = channel_] { channel->step_on_demand(); });
}

// The runner owns its jobs, so they must not own it.
std::shared_ptr<Hook> Relay::hook() const { return {std::shared_ptr<Hook>(), channel_.get()}; }

void Relay::submit(std::shared_ptr<Job> job) const { channel_->runner.submit(std::move(job)); }

std::optional<Relay::Visit> Relay::advance(double seconds) {
  Channel& channel = *channel_;
  std::unique_lock lock(channel.mutex);
  if (channel.closed) fail<Error::Kind::cancelled>("it was cancelled");
  if (!channel.is_asked || (channel.state == Channel::State::visiting && !channel.waiting)) {
    channel.state = Channel::State::stepping;
    channel.changed.notify_all();
  }
  channel.changed.wait_for(lock, std::chrono::duration<double>(seconds),
                           [&] { return channel.state != Channel::State::stepping; });
  channel.is_asked = channel.state != Channel::State::idle;
  return std::exchange(channel.waiting, std::nullopt);
}

bool Relay::is_stepping() const {
  const std::scoped_lock lock(channel_->mutex);
  return channel_->is_asked;
}

void Relay::close() {
  if (session_->was_forked()) return;
  const std::scoped_lock lock(channel_->mutex);
  channel_->closed = true;
  channel_->changed.notify_all();
}

void Relay::read(const std::string& keywords, const std::vector<int64_t>& output, bool only_last) {
  const Model& model = session_->engine().model();
  Request request = read_request(keywords);
  request.max_tokens = 0;
  const auto plan = session_->engine().plan(std::move(request));
  const Config& config = model.config();
  if (!output.empty() && !config.has(Stack::decoder))
    fail_usage("an encoder has no output, so it takes no `output_ids`");
  std::vector<TokenId> ids = plan->start();
  for (const int64_t id : output) {
    if (id < 0 || std::cmp_greater_equal(id, config.vocabulary))
      fail_usage("`output_ids` has {}, but the model's ids are 0 to {}", id, config.vocabulary - 1);
    ids.push_back(static_cast<TokenId>(id));
  }
  check_fits(config, "the text", ids.size());

  reading_ = std::make_shared<Job>();
  logits_ = std::make_shared<Floats>();
  Sequence& sequence = reading_->add<LogitKeeper>(ids, Hooks{.editor = hook()}, logits_);
  sequence.logit_rows = {only_last ? ids.size() - 1 : 0, ids.size()};
  sequence.source = plan->source();
  sequence.types = plan->prompt.types;
  sequence.reads_states = config.head == Head::none;
  header_ = dump_json({{"token_ids", ids},
                       {"tokens", model.tokenizer.transcribe(ids).tokens},
                       {"source_tokens", model.tokenizer.transcribe(sequence.source).tokens},
                       {"shape", {sequence.logit_rows.size(), config.outputs()}}});
  submit(reading_);
}

bool Relay::has_read() const { return reading_->done(); }

std::string Relay::header() const {
  reading_->check();
  return header_;
}

Chore look_through_lens(std::shared_ptr<const Session> session, const std::string& rows, size_t top) {
  return Chore([session = std::move(session), rows, top](const Progress& progress) {
    const Model& model = session->engine().model();
    const Json all = parse_json(rows)["rows"];
    check_has_lens(model.config(), all.size() > 1 || all.front().contains("answer"));
    std::vector<Question> questions;
    for (const Json& row : all) {
      const auto add = [&] { add_question(model, read_request(row["request"]).prompt, row, questions); };
      all.size() == 1 ? add() : in_context(fmt::format("rows[{}]", questions.size()), add);
    }
    return lens_json(look_through_layers(model, questions, top, session->engine().options(), progress),
                     model.tokenizer);
  });
}

}  // namespace attn_run::python
