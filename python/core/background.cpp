#include "background.h"

#include <pthread.h>
#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <cfenv>
#include <chrono>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run::python {
namespace {

std::atomic<size_t> background_threads = 0;
std::atomic<bool> exiting = false;

std::mutex log_mutex;
std::vector<std::pair<int, std::string>> log_lines;

class LogCollector final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    const std::string_view text(message.payload.data(), message.payload.size());
    const std::scoped_lock lock(log_mutex);
    log_lines.emplace_back(10 * message.level, printable_except("\n\t", text));
  }

  void flush_() override {}
};

}  // namespace

void run_in_background(std::function<void()> work) {
  ++background_threads;
  std::thread([work = std::move(work)]() mutable {
    std::fesetenv(FE_DFL_ENV);  // another module may have had denormals flushed, which changes results
    std::exchange(work, nullptr)();
    --background_threads;
  }).detach();
}

bool is_exiting() { return exiting; }

void stop_background() {
  exiting = true;
  // A download that hangs must not keep the process alive.
  const auto patience = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  while (background_threads > 0 && std::chrono::steady_clock::now() < patience)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

void collect_log() {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("attn_run", std::make_shared<LogCollector>()));
  pthread_atfork([] { log_mutex.lock(); }, [] { log_mutex.unlock(); },
                 [] {
                   log_mutex.unlock();
                   background_threads = 0;
                 });
}

std::vector<std::pair<int, std::string>> take_log() {
  const std::scoped_lock lock(log_mutex);
  return std::exchange(log_lines, {});
}

struct Chore::State {
  std::future<Outcome> outcome;
  std::atomic<bool> cancelled = false;
  std::mutex mutex;
  std::tuple<std::string, uint64_t, uint64_t> progress;
};

Chore::Chore(std::function<Outcome(const Progress&)> work) : state_(std::make_shared<State>()) {
  // An engine keeps its Progress, and the outcome may hold that engine.
  const Progress report = [weak = std::weak_ptr(state_)](std::string_view task, uint64_t done,
                                                         uint64_t total) {
    const auto state = weak.lock();
    if (!state || state->cancelled || exiting) fail<Error::Kind::cancelled>("it was cancelled");
    const std::scoped_lock lock(state->mutex);
    state->progress = {printable(task), done, total};
  };
  const auto task = std::make_shared<std::packaged_task<Outcome()>>(
      [work = std::move(work), report] { return work(report); });
  state_->outcome = task->get_future();
  run_in_background([task] { (*task)(); });
}

bool Chore::wait(double seconds) const {
  return state_->outcome.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
}

std::tuple<std::string, uint64_t, uint64_t> Chore::progress() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->progress;
}

void Chore::cancel() { state_->cancelled = true; }

Chore::Outcome Chore::take() { return state_->outcome.get(); }

}  // namespace attn_run::python
