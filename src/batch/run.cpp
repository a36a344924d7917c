// Rows finish in any order, but lines must leave in the input's, so that a stopped run leaves a file that can
// be resumed. A window of items lies between the two: new ones enter while the engine has room, and the
// oldest leaves once its line is ready. One slow row holds up the rest only when the window is full.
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

// A line's jobs start this many at a time.
constexpr size_t max_jobs_ahead = 256;

// The items between the input and the output. They finish in any order, and leave in the input's.
class Window {
 public:
  // `notes` are members that each new line ends with.
  Window(Engine& engine, Workload& workload, const Checks& checks, Json notes, Tally& tally)
      : engine_(engine), workload_(workload), checks_(checks), notes_(std::move(notes)), tally_(tally) {}

  bool empty() const { return lines_.empty(); }
  bool full() const {
    return lines_.size() >= max_items_ahead || bytes_ >= max_bytes_ahead ||
           (!running_.empty() && running_.back()->started < running_.back()->work->parts.size());
  }

  void add(Item item, Past past) {
    Line& line = lines_.emplace_back(Line{std::move(item), std::move(past)});
    if (line.past.use == Past::Use::line) return end_as_before(line);
    resize(line, line.item.record->bytes + line.past.line.size());
    try {
      line.work = start(workload_, line.item);
    } catch (const Error& error) {
      return end_with_error(line, error);
    }
    if (!advance(line)) running_.push_back(&line);
  }

  void advance_all() {
    std::erase_if(running_, [&](Line* line) { return advance(*line); });
  }

  void write_finished(ResultFile& file) {
    for (; !lines_.empty() && !lines_.front().work; lines_.pop_front()) {
      Line& line = lines_.front();
      line.past.is_stored ? file.keep(line.text) : file.replace(line.past.bytes, line.text);
      resize(line, 0);
      count(line);
    }
  }

 private:
  struct Line {
    Item item;
    Past past;
    std::optional<Work> work;  // until there is a text
    size_t started = 0;        // of its parts
    size_t ended = 0;
    std::string text;
    std::string error;
    size_t bytes = 0;
  };

  // Recorders may take as much memory as the KV cache, and one may always be at work.
  bool has_room_for(uint64_t bytes) const {
    return recording_ == 0 || recording_ + bytes <= engine_.options().cache_bytes;
  }

  // Takes up the jobs that are done, starts those that may start, and returns whether the line is ready.
  bool advance(Line& line) {
    Work& work = *line.work;
    while (line.ended < line.started && work.parts[line.ended].job->done()) {
      const Work::Part part = std::move(work.parts[line.ended++]);
      recording_ -= part.bytes;
      if (part.then && !part.job->failed()) part.then(work);
    }
    const size_t reach = std::min(work.parts.size(), line.ended + max_jobs_ahead);
    for (; line.started < reach && has_room_for(work.parts[line.started].bytes); ++line.started) {
      recording_ += work.parts[line.started].bytes;
      engine_.submit(work.parts[line.started].job);
    }
    if (line.ended < work.parts.size()) return false;
    try {
      Json members = work.result();
      members.update(work.extras);
      tally_.tokens += work.tokens;
      end(line, std::move(members));
    } catch (const Error& error) {
      end_with_error(line, error);
    }
    return true;
  }

  void end_with_error(Line& line, const Error& error) {
    line.error = at_line(line.item, error.what());
    if (line.past.use == Past::Use::line_if_fails) return end_as_before(line);
    end(line, workload_.failure(line.item, line.error));
  }

  void end_as_before(Line& line) {
    if (line.error.empty() && LineParts(line.past.line).failed())
      line.error = parse_exact_json(line.past.line)["error"];
    release(line, std::move(line.past.line));
  }

  void end(Line& line, Json members) {
    members.update(notes_);
    std::string rest = dump_json(members);
    rest.front() = ',';
    std::string text = checks_.line_start(line.item) + rest + '\n';
    line.past.is_stored = line.past.is_stored && text == line.past.line;
    release(line, std::move(text));
  }

  void release(Line& line, std::string text) {
    line.text = std::move(text);
    line.past.line = std::string();
    line.work.reset();
    line.item.record.reset();
    resize(line, line.text.size());
  }

  void count(const Line& line) {
    if (line.past.use == Past::Use::line) {
      ++tally_.kept;
      tally_.kept_fraction += line.item.fraction.value_or(0) - tally_.fraction.value_or(0);
    }
    ++tally_.done;
    tally_.fraction = line.item.fraction;
    if (line.error.empty()) return;
    ++tally_.failed;
    if (tally_.first_error.empty()) tally_.first_error = line.error;
  }

  void resize(Line& line, size_t bytes) { bytes_ += bytes - std::exchange(line.bytes, bytes); }

  Engine& engine_;
  Workload& workload_;
  const Checks& checks_;
  Json notes_;
  Tally& tally_;
  std::deque<Line> lines_;
  std::vector<Line*> running_;
  size_t bytes_ = 0;
  uint64_t recording_ = 0;  // bytes of the recorders at work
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
Tally answer(Engine& engine, Workload& workload, ItemReader& items, const Options& options, Reach reach) {
  Tally tally;
  // The first row may show the settings to be wrong, and until then the old results must stay.
  if (options.overwrite && !items.await(options.go_on, tally)) return tally;
  ResultFile file(options.output, options.overwrite);
  Json notes = workload.join_output(is_written_directly(options.output) ? std::nullopt
                                                                        : std::optional(first_line(file)));
  const Checks checks(engine, workload, options, engine.model_hash());
  OldLines old(file, workload, checks, options.input.shard.count > 1);
  Window window(engine, workload, checks, std::move(notes), tally);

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
    while (engine.wants_jobs() && !window.full() && has_item()) {
      Past past = old.take(*items.peek());
      if (past.bytes > 0 || !is_enough()) window.add(items.take(), std::move(past));
    }
    if (window.empty() && (is_enough() || items.ended())) {
      if (!bad_input && !old.ended() && !items.reached_limit()) file.replace(old.take_rest(), "");
      break;
    }
    if (window.empty()) items.wait();
    engine.step();
    window.advance_all();
    window.write_finished(file);
  }
  file.finish();
  if (bad_input) std::rethrow_exception(bad_input);
  items.check_unchanged();
  return tally;
}

}  // namespace

Tally run(Engine& engine, Workload& workload, const Options& options) {
  if (options.input.is_split) workload.check_shareable();
  ItemReader items(options.input, workload);
  return answer(engine, workload, items, options, Reach::input);
}

Tally split(Engine& engine, Workload& workload, const Options& options) {
  workload.check_shareable();
  ItemReader items(options.input, workload);
  const Tally tally = answer(engine, workload, items, options, Reach::old_lines);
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
