#include "attn_run/batch/run.h"

#include <fcntl.h>

#include <deque>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "result_file.h"

namespace attn_run::batch {
namespace {

// How far the run may get ahead of the oldest line that is not written.
constexpr size_t max_items_ahead = 4096;
constexpr size_t max_bytes_ahead = size_t{256} << 20;

// The items between the input and the output. They finish in any order, and leave in the input's.
class Window {
 public:
  Window(Workload& workload, const Checks& checks, Tally& tally)
      : workload_(workload), checks_(checks), tally_(tally) {}

  bool empty() const { return slots_.empty(); }
  bool full() const { return slots_.size() >= max_items_ahead || bytes_ >= max_bytes_ahead; }

  void add(Item item, Runner& runner) {
    Slot& slot = slots_.emplace_back();
    slot.item = std::move(item);
    resize(slot, slot.item.source->bytes);
    try {
      slot.task = start(workload_, slot.item);
    } catch (const Error& error) {
      return end_with_error(slot, error);
    }
    if (!advance(slot, runner)) running_.push_back(&slot);
  }

  void advance_all(Runner& runner) {
    std::erase_if(running_, [&](Slot* slot) { return advance(*slot, runner); });
  }

  void write_finished(ResultFile& file) {
    for (; !slots_.empty() && !slots_.front().task; slots_.pop_front()) {
      Slot& slot = slots_.front();
      file.append(slot.line);
      resize(slot, 0);
      ++tally_.done;
      tally_.fraction = slot.item.fraction;
      if (slot.error.empty()) continue;
      ++tally_.failed;
      if (tally_.first_error.empty()) tally_.first_error = slot.error;
    }
  }

 private:
  struct Slot {
    Item item;
    std::unique_ptr<Task> task;  // until there is a line
    std::string line;
    std::string error;
    size_t bytes = 0;
  };

  bool advance(Slot& slot, Runner& runner) {
    if (!slot.task->advance(runner)) return false;
    try {
      const Json result = slot.task->result();
      tally_.tokens += slot.task->tokens();
      end(slot, result);
    } catch (const Error& error) {
      end_with_error(slot, error);
    }
    return true;
  }

  void end_with_error(Slot& slot, const Error& error) {
    slot.error = at_line(slot.item, error.what());
    end(slot, workload_.failure(slot.item, slot.error));
  }

  void end(Slot& slot, const Json& members) {
    std::string rest = dump_json(members);
    rest.front() = ',';
    slot.line = checks_.line_start(slot.item) + rest + '\n';
    slot.task.reset();
    slot.item.source.reset();
    resize(slot, slot.line.size());
  }

  void resize(Slot& slot, size_t bytes) { bytes_ += bytes - std::exchange(slot.bytes, bytes); }

  Workload& workload_;
  const Checks& checks_;
  Tally& tally_;
  std::deque<Slot> slots_;
  std::vector<Slot*> running_;
  size_t bytes_ = 0;
};

}  // namespace

Tally run(const Model& model, Workload& workload, const Options& options,
          const RunnerOptions& runner_options) {
  const Checks checks(workload, options);
  ItemReader items(options.input, workload);
  Tally tally;
  Window window(workload, checks, tally);
  Runner runner(model.weights, runner_options);
  // The first row may show the settings to be wrong, and until then the old results must stay.
  if (options.overwrite && !items.await(options.go_on, tally)) return tally;
  ResultFile file(options.output, options.overwrite);
  if (!file.resume(items, checks, tally, options.go_on)) return tally;

  // A fault that spoils the rest of the input waits until the rows before it are answered.
  std::exception_ptr bad_input;
  const auto has_item = [&] {
    try {
      return !bad_input && items.peek() != nullptr;
    } catch (const Error&) {
      bad_input = std::current_exception();
      return false;
    }
  };
  while (options.go_on(tally)) {
    while (runner.wants_jobs() && !window.full() && has_item()) window.add(items.take(), runner);
    if (runner.unfinished() > 0) {
      runner.step();
      window.advance_all(runner);
    } else if (window.empty()) {
      if (bad_input || items.ended()) break;
      items.wait();
    }
    window.write_finished(file);
  }
  file.finish();
  if (bad_input) std::rethrow_exception(bad_input);
  return tally;
}

Tally split(Workload& workload, const Options& options) {
  ItemReader items(options.input, workload);
  Tally tally;
  ResultFile file(options.output, options.overwrite);
  if (!file.resume(items, Checks(workload, options), tally, options.go_on)) return tally;
  Descriptor out("-", O_WRONLY);
  while (!items.ended() && options.go_on(tally)) {
    if (items.peek() != nullptr) {
      out.write(split_line(items.take()));
    } else {
      items.wait();
    }
  }
  out.close();
  return tally;
}

}  // namespace attn_run::batch
