// The thread that steps serves every client, so it must never wait for one. It only drops what is new into
// the request's mailbox. The connection's own thread makes JSON of that and sends it.
#include "answers.h"

#include <chrono>
#include <mutex>
#include <utility>

namespace attn_run::server {

void check_job(const Job& job) try { job.check(); } catch (const Error& error) {
  if (error.kind() != Error::Kind::failure || !error.field().empty()) throw;
  throw Refusal{500, "server_error", error.what()};
}

// A cancelled answer keeps this, and its place in the queue, up to the step that frees it.
struct Answers::Mailbox {
  Mailbox(Quota& queue, size_t count) : places(queue, count) {}

  // Called after every step. Waking a connection's thread stalls the whole team of workers, so where steps
  // are quick, a few pieces go out together.
  void post(Piece piece) {
    constexpr std::chrono::milliseconds least_gap(25);
    const bool is_last = piece.is_last;
    if (is_last) places.give_back(1);
    const std::scoped_lock lock(mutex);
    if (is_last || !piece.result.text.empty() || !piece.result.token_ids.empty())
      pieces.push_back(std::move(piece));
    const auto now = std::chrono::steady_clock::now();
    if (pieces.empty() || (!is_last && now < woken + least_gap)) return;
    woken = now;
    filled.set();
  }

  std::vector<Piece> collect() {
    const std::scoped_lock lock(mutex);
    filled.clear();
    return std::exchange(pieces, {});
  }

  Quota::Share places;
  Event filled;
  std::mutex mutex;
  std::vector<Piece> pieces;
  std::chrono::steady_clock::time_point woken;
};

Answers::Answers(Quota& queue, size_t count) : mailbox_(std::make_shared<Mailbox>(queue, count)) {}

Answers::~Answers() {
  for (const auto& answer : answers_) answer->cancel();
}

void Answers::run(Engine& engine, Exchange& exchange,
                  const std::function<void(std::span<const Piece>)>& take) {
  for (size_t index = 0; const auto& answer : answers_) {
    answer->on_step = [mailbox = mailbox_, &own = *answer, index = index++, streams = bool(take)] {
      mailbox->post({index, streams ? own.take_new() : Result(), own.done()});
    };
    engine.submit(answer);
  }
  for (size_t open = answers_.size(); open > 0;) {
    exchange.wait_for(mailbox_->filled);
    const std::vector<Piece> pieces = mailbox_->collect();
    for (const Piece& piece : pieces) {
      if (!piece.is_last) continue;
      check_job(*answers_[piece.index]);
      --open;
    }
    if (take) take(pieces);
  }
}

}  // namespace attn_run::server
