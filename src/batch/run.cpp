#include "attn_run/batch/run.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <deque>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/output_file.h"
#include "attn_run/base/utf8.h"
#include "items.h"
#include "old_lines.h"

namespace attn_run::batch {
namespace {

// How far the run may get ahead of the oldest line that is not written.
constexpr size_t max_items_ahead = 4096;
constexpr size_t max_bytes_ahead = size_t{256} << 20;

// The items between the input and the output. They finish in any order, and leave in the input's.
class Window {
 public:
  // `notes` are members that each new line ends with.
  Window(Workload& workload, const Checks& checks, Json notes, Tally& tally)
      : workload_(workload), checks_(checks), notes_(std::move(notes)), tally_(tally) {}

  bool empty() const { return slots_.empty(); }
  bool full() const {
    return slots_.size() >= max_items_ahead || bytes_ >= max_bytes_ahead ||
           (!running_.empty() && running_.back()->task->waits_for_memory());
  }

  void add(Item item, Past past, Runner& runner) {
    Slot& slot = slots_.emplace_back();
    slot.item = std::move(item);
    slot.past = std::move(past);
    if (slot.past.use == Past::Use::line) return end_as_before(slot);
    resize(slot, slot.item.source->bytes + slot.past.line.size());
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
      if (slot.past.is_stored) {
        file.keep(slot.line);
      } else {
        file.replace(slot.past.bytes, slot.line);
      }
      resize(slot, 0);
      count(slot);
    }
  }

 private:
  struct Slot {
    Item item;
    Past past;
    std::unique_ptr<Task> task;  // until there is a line
    std::string line;
    std::string error;
    size_t bytes = 0;
  };

  bool advance(Slot& slot, Runner& runner) {
    if (!slot.task->advance(runner)) return false;
    try {
      Json result = slot.task->result();
      tally_.tokens += slot.task->tokens();
      end(slot, std::move(result));
    } catch (const Error& error) {
      end_with_error(slot, error);
    }
    return true;
  }

  void end_with_error(Slot& slot, const Error& error) {
    slot.error = at_line(slot.item, error.what());
    if (slot.past.use == Past::Use::line_if_fails) return end_as_before(slot);
    end(slot, workload_.failure(slot.item, slot.error));
  }

  void end_as_before(Slot& slot) {
    if (slot.error.empty() && LineParts(slot.past.line).failed())
      slot.error = parse_exact_json(slot.past.line)["error"];
    release(slot, std::move(slot.past.line));
  }

  void end(Slot& slot, Json members) {
    members.update(notes_);
    std::string rest = dump_json(members);
    rest.front() = ',';
    std::string line = checks_.line_start(slot.item) + rest + '\n';
    slot.past.is_stored = slot.past.is_stored && line == slot.past.line;
    release(slot, std::move(line));
  }

  void release(Slot& slot, std::string line) {
    slot.line = std::move(line);
    slot.past.line = std::string();
    slot.task.reset();
    slot.item.source.reset();
    resize(slot, slot.line.size());
  }

  void count(const Slot& slot) {
    if (slot.past.use == Past::Use::line) {
      ++tally_.kept;
      tally_.kept_fraction += slot.item.fraction.value_or(0) - tally_.fraction.value_or(0);
    }
    ++tally_.done;
    tally_.fraction = slot.item.fraction;
    if (slot.error.empty()) return;
    ++tally_.failed;
    if (tally_.first_error.empty()) tally_.first_error = slot.error;
  }

  void resize(Slot& slot, size_t bytes) { bytes_ += bytes - std::exchange(slot.bytes, bytes); }

  Workload& workload_;
  const Checks& checks_;
  Json notes_;
  Tally& tally_;
  std::deque<Slot> slots_;
  std::vector<Slot*> running_;
  size_t bytes_ = 0;
};

// Null if the file does not start with a whole line of JSON.
Json first_line(const ResultFile& file) {
  try {
    return parse_exact_json(LineCursor(file, 0).line());
  } catch (const Error&) {
    return nullptr;
  }
}

enum class Reach { input, old_lines };

// Answers items as far as the input goes, or only as far as the lines that the output already has.
Tally answer(const Model& model, Workload& workload, ItemReader& items, const Options& options,
             const RunnerOptions& runner_options, Reach reach) {
  Tally tally;
  // The first row may show the settings to be wrong, and until then the old results must stay.
  if (options.overwrite && !items.await(options.go_on, tally)) return tally;
  ResultFile file(options.output, options.overwrite);
  Json notes = workload.join_output(is_written_directly(options.output) ? std::nullopt
                                                                        : std::optional(first_line(file)));
  const Checks checks(workload, options);
  OldLines old(file, workload, checks, options.input.shard.count > 1);
  Window window(workload, checks, std::move(notes), tally);
  Runner runner(model.weights, runner_options);

  // A fault that spoils the rest of the input waits until the rows before it are answered.
  std::exception_ptr bad_input;
  const auto is_enough = [&] { return bad_input || (reach == Reach::old_lines && old.ended()); };
  const auto has_item = [&] {
    try {
      return !is_enough() && items.peek() != nullptr;
    } catch (const Error&) {
      bad_input = std::current_exception();
      return false;
    }
  };
  while (options.go_on(tally)) {
    while (runner.wants_jobs() && !window.full() && has_item()) {
      Past past = old.take(*items.peek());
      if (past.bytes > 0 || !is_enough()) window.add(items.take(), std::move(past), runner);
    }
    if (window.empty() && (is_enough() || items.ended())) {
      if (!bad_input && !old.ended() && !items.reached_limit()) file.replace(old.take_rest(), "");
      break;
    }
    if (window.empty()) items.wait();
    if (runner.unfinished() > 0) runner.step();
    window.advance_all(runner);
    window.write_finished(file);
  }
  file.finish();
  if (bad_input) std::rethrow_exception(bad_input);
  items.check_unchanged();
  return tally;
}

}  // namespace

Tally run(const Model& model, Workload& workload, const Options& options, const RunnerOptions& runner) {
  if (options.input.is_split) workload.check_shareable();
  ItemReader items(options.input, workload);
  return answer(model, workload, items, options, runner, Reach::input);
}

Tally split(const Model& model, Workload& workload, const Options& options, const RunnerOptions& runner) {
  workload.check_shareable();
  ItemReader items(options.input, workload);
  const Tally tally = answer(model, workload, items, options, runner, Reach::old_lines);
  if (tally.failed > 0) {
    spdlog::error("{} of the {} lines so far failed. The first: {}", with_commas(tally.failed),
                  with_commas(tally.done), printable(tally.first_error));
  }
  Descriptor out("-", O_WRONLY);
  while (items.await(options.go_on, tally) && !items.ended() && options.go_on(tally))
    out.write(split_line(items.take()));
  out.close();
  return tally;
}

}  // namespace attn_run::batch
