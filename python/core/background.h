// The model runs only on threads of our own, which never touch Python. Python's threads just wait, so they
// can answer Ctrl-C at once. It is also why a forked child works: OpenMP keeps a pool of workers for each
// thread that uses it, and would wait for ever for those that the fork left behind.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "attn_run/base/progress.h"

namespace attn_run::python {

// Runs `work` on a new thread. It must not throw, and should return soon once is_exiting().
void run_in_background(std::function<void()> work);
bool is_exiting();

// Before the process exits, since static objects are destroyed then.
void stop_background();

// Keeps the library's messages for take_log. Call it once, before all else.
void collect_log();
// Each is a level of Python's logging and a text.
std::vector<std::pair<int, std::string>> take_log();

class Session;

struct Floats {
  std::vector<float> values;
};

// Something slow that is no job of the engine's, such as loading a model. It starts at once.
class Chore {
 public:
  using Outcome = std::variant<std::string, std::shared_ptr<Session>, std::shared_ptr<Floats>>;

  explicit Chore(std::function<Outcome(const Progress&)> work);

  // Whether it is done, after at most that long.
  bool wait(double seconds) const;
  // Its latest call of Progress.
  std::tuple<std::string, uint64_t, uint64_t> progress() const;
  // Its next call of Progress throws.
  void cancel();
  // Once, when it is done. Throws what the work threw.
  Outcome take();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace attn_run::python
