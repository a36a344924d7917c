// Rows finish in any order, but lines must leave in the input's, so that a stopped run leaves a file that can
// be resumed. A window of items lies between the two: new ones enter while the engine has room, and the
// oldest leaves once its line is ready. One slow row holds up the rest only when the window is full.
#include "attn_run/batch/run.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>

#include <deque>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/float_json.h"
#include "attn_run/base/output_file.h"
#include "attn_run/base/team.h"
#include "attn_run/base/utf8.h"
#include "items.h"
#include "old_lines.h"
#include "vector_file.h"

namespace attn_run::batch {
namespace {

// How far the run may get ahead of the oldest line that is not written.
constexpr size_t max_items_ahead = 4096;
constexpr size_t max_bytes_ahead = size_t{256} << 20;

// A line's jobs start this many at a time.
constexpr size_t max_jobs_ahead = 256;

// Where threads can share the work of starting items, so many start together.
constexpr size_t items_started_together = 64;

// Whether it has that member, and not just its row under `meta`.
bool was_truncated(std::string_view line) {
  const std::string_view rest = LineParts(line).rest;
  return rest.substr(0, rest.find(R"(,"meta":)")).find(R"(,"truncated_tokens":)") != rest.npos;
}

// How results are written, and read back.
struct LineForm {
  const Checks& checks;
  const Table* table;  // null for JSON Lines
  VectorFile* array;   // null if lines hold their own vectors
  Json notes;          // members that each new line ends with
  LabelReader labels;

  std::string write(const Item& item, Json members) const {
    members.update(notes);
    const std::string start = checks.line_start(item);
    if (table != nullptr) return table->row(*item.record, std::string(LineParts(start).check), members);
    return start + dump_json(members).replace(0, 1, ",") + '\n';
  }
};

// The items between the input and the output. They finish in any order, and leave in the input's.
class Window {
 public:
  Window(Engine& engine, Workload& workload, const LineForm& form, Tally& tally)
      : engine_(engine),
        workload_(workload),
        form_(form),
        tally_(tally),
        threads_(workload.is_thread_safe() ? engine.compute().threads : 1) {}

  bool empty() const { return lines_.empty(); }
  bool full() const {
    return lines_.size() >= max_items_ahead || bytes_ >= max_bytes_ahead ||
           (!running_.empty() && running_.back()->started < running_.back()->work->parts.size());
  }

  void add(Item item, Past past) {
    const uint64_t index = tally_.done + lines_.size();
    Line& line = lines_.emplace_back(Line{std::move(item), std::move(past), index});
    if (form_.array != nullptr) find_vector(line);
    resize(line, line.item.record->bytes + line.past.line.size());
    added_.push_back(&line);
    if (threads_ == 1 || added_.size() == items_started_together) start_added();
  }

  // Fills templates and tokenizes, and submits the jobs.
  void start_added() {
    parallel_for(threads_, added_.size(), [&](size_t i) { begin(*added_[i]); });
    take_up(std::exchange(added_, {}));
  }

  void advance_all() { take_up(std::exchange(running_, {})); }

  void write_finished(ResultFile& file) {
    if (form_.array != nullptr) write_vectors();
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
    uint64_t index = 0;        // in the output
    std::optional<Work> work;  // until there is a text
    size_t started = 0;        // of its parts
    size_t ended = 0;
    std::string text;
    std::vector<float> vector;  // that the array lacks
    std::string error;
    std::optional<Label> label;
    TokenCount tokens;
    bool is_truncated = false;
    size_t bytes = 0;
  };

  // A good line stands only with its vector. Past the first that the array lacks, no row can be trusted.
  void find_vector(Line& line) const {
    Past& past = line.past;
    if (past.use == Past::Use::line) {
      line.vector = form_.array->take_from(past.line);
      if (line.vector.empty() && form_.array->holds(line.index, past.line)) return;
      past.is_stored = false;
      if (line.vector.empty()) past.use = Past::Use::nothing;
    } else if (past.bytes > 0) {
      return;  // a failed line's row is filled where it lies
    }
    form_.array->cut(line.index);
  }

  void write_vectors() {
    for (const Line& line : lines_) {
      if (line.work) break;
      if (!line.vector.empty() || !line.error.empty()) form_.array->put(line.index, line.vector);
    }
    form_.array->publish();
  }

  // Those that are not ready go on running.
  void take_up(const std::vector<Line*>& lines) {
    std::vector<Line*> ready;
    for (Line* line : lines) (!line->work || advance(*line) ? ready : running_).push_back(line);
    parallel_for(threads_, ready.size(), [&](size_t i) {
      if (ready[i]->work) conclude(*ready[i]);
    });
    for (Line* line : ready) resize(*line, line->text.size() + line->vector.size() * sizeof(float));
  }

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
    return line.ended == work.parts.size();
  }

  // From here to release(), members change only their line, and so may run for several at once.
  void begin(Line& line) const {
    if (line.past.use == Past::Use::line) return end_as_before(line);
    try {
      if (form_.table != nullptr) form_.table->check_fits(*line.item.record);
      line.work = start(workload_, line.item);
    } catch (const Error& error) {
      end_with_error(line, error);
    }
  }

  void conclude(Line& line) const try {
    const Work& work = *line.work;
    Json members = Json::object();
    if (work.vector && form_.array == nullptr) members["embedding"] = float_json(work.vector());
    if (work.vector && form_.array != nullptr) {
      members = VectorFile::stand_in(work.vector());
      line.vector.assign(work.vector().begin(), work.vector().end());
    }
    members.update(work.result());
    members.update(work.extras);
    line.tokens = work.tokens;
    line.is_truncated = members.contains("truncated_tokens");
    line.label = form_.labels.read(line.item.record->row.fields, members);
    if (line.label) line.label->held = work.held;
    end(line, std::move(members));
  } catch (const Error& error) {
    end_with_error(line, error);
  }

  void end_with_error(Line& line, const Error& error) const {
    line.error = at_line(line.item, error.what());
    if (line.past.use == Past::Use::line_if_fails) return end_as_before(line);
    end(line, workload_.failure(line.item, line.error));
  }

  void end_as_before(Line& line) const {
    const std::string old = form_.table != nullptr ? form_.table->as_line(line.past.line) : line.past.line;
    if (LineParts(old).failed()) {
      if (line.error.empty()) line.error = parse_exact_json(old)["error"];
    } else if (form_.labels.may_have_label(old)) {
      line.label = form_.labels.read(line.item.record->row.fields, parse_exact_json(old));
    }
    line.is_truncated = was_truncated(old);
    if (form_.table == nullptr) return release(line, std::move(line.past.line));
    std::string text = form_.table->updated(*line.item.record, line.past.line);
    line.past.is_stored = line.past.is_stored && text == line.past.line;
    release(line, std::move(text));
  }

  void end(Line& line, Json members) const {
    std::string text = form_.write(line.item, std::move(members));
    line.past.is_stored = line.past.is_stored && text == line.past.line;
    release(line, std::move(text));
  }

  static void release(Line& line, std::string text) {
    line.text = std::move(text);
    line.past.line = std::string();
    line.work.reset();
    line.item.record.reset();
  }

  void count(const Line& line) {
    if (line.past.use == Past::Use::line) {
      ++tally_.kept;
      tally_.kept_fraction += line.item.fraction.value_or(0) - tally_.fraction.value_or(0);
    }
    ++tally_.done;
    tally_.truncated += line.is_truncated ? 1 : 0;
    tally_.tokens += line.tokens;
    tally_.fraction = line.item.fraction;
    if (line.label) tally_.labels.add(*line.label);
    if (line.error.empty()) return;
    ++tally_.failed;
    if (tally_.first_error.empty()) tally_.first_error = line.error;
  }

  void resize(Line& line, size_t bytes) { bytes_ += bytes - std::exchange(line.bytes, bytes); }

  Engine& engine_;
  Workload& workload_;
  const LineForm& form_;
  Tally& tally_;
  size_t threads_;  // that may call the workload
  std::deque<Line> lines_;
  std::vector<Line*> added_;  // and not started
  std::vector<Line*> running_;
  size_t bytes_ = 0;
  uint64_t recording_ = 0;  // bytes of the recorders at work
};

// Null if the file does not start with a whole line of JSON.
Json first_line(const ResultFile& file, const Table* table) {
  try {
    return parse_exact_json(LineCursor(file, table != nullptr ? table->header_bytes() : 0, table).line());
  } catch (const Error&) {
    return nullptr;
  }
}

// Gives the workload what its results rest on, and returns that: null if they rest on nothing, and nothing if
// the run is to stop.
std::optional<Json> prepare(Engine& engine, Workload& workload, ItemReader& items, const Options& options) {
  const auto go_on = [&] { return options.go_on({}); };
  const bool studies = workload.rows_to_study() > 0;
  // The first row may show the settings to be wrong, and until then the old results must stay.
  const bool needs_row =
      studies || options.overwrite || options.expected || table_separator(options.output, options.overwrite);
  if (needs_row && !items.await(options.go_on, {})) return std::nullopt;
  if (!studies) return Json();
  Json findings = items.findings();
  if (!options.input.is_split) {
    if (const auto rows = items.first_rows(go_on)) findings = workload.study(engine, *rows, go_on);
  }
  if (findings.is_null()) return std::nullopt;
  workload.adopt(findings);
  return findings;
}

enum class Reach { input, old_lines };

// Answers items as far as the input goes, or only as far as the lines that the output already has.
Tally answer(Engine& engine, Workload& workload, ItemReader& items, const Options& options, Reach reach) {
  Tally tally;
  const LabelReader labels =
      options.expected ? LabelReader(workload, *options.expected, items.field_names()) : LabelReader();
  const std::optional<char> separator = table_separator(options.output, options.overwrite);
  const auto table = separator ? std::make_unique<Table>(workload, *separator, items.field_names()) : nullptr;
  const bool has_array = names_array(options.output, options.overwrite);
  if (has_array && !options.overwrite) VectorFile::check_is_ours(options.output);
  ResultFile file(lines_file(options.output, options.overwrite), options.overwrite);
  const auto array =
      has_array ? std::make_unique<VectorFile>(options.output, workload.vector_size(), options.overwrite)
                : nullptr;
  if (table) table->open(file, items.knows_all_fields() && !options.input.limit);
  const Json notes = workload.join_output(
      is_written_directly(options.output) ? std::nullopt : std::optional(first_line(file, table.get())));
  const Checks checks(engine, workload, options, engine.model_hash(), table != nullptr);
  OldLines old(file, workload, checks, table.get(), options.input.shard.count > 1);
  const LineForm form{checks, table.get(), array.get(), notes, labels};
  Window window(engine, workload, form, tally);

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
    window.start_added();
    if (window.empty() && (is_enough() || items.ended())) {
      if (!bad_input && !old.ended() && !items.reached_limit()) file.replace(old.take_rest(), "");
      if (array && old.ended()) array->cut(tally.done);
      break;
    }
    if (window.empty()) items.wait();
    engine.step();
    window.advance_all();
    window.write_finished(file);
  }
  if (array) array->finish();
  file.finish();
  if (bad_input) std::rethrow_exception(bad_input);
  items.check_unchanged();
  return tally;
}

}  // namespace

Tally run(Engine& engine, Workload& workload, const Options& options) {
  if (options.input.is_split) workload.check_shareable();
  ItemReader items(options.input, workload);
  if (!prepare(engine, workload, items, options)) return {};
  return answer(engine, workload, items, options, Reach::input);
}

Tally split(Engine& engine, Workload& workload, const Options& options) {
  workload.check_shareable();
  if (table_separator(options.output, options.overwrite))
    fail_usage("`split` is for workers that add JSON Lines to the `output`. For tables, use `shard`.");
  ItemReader items(options.input, workload);
  const std::optional<Json> findings = prepare(engine, workload, items, options);
  if (!findings) return {};
  const Tally tally = answer(engine, workload, items, options, Reach::old_lines);
  if (tally.failed > 0) {
    spdlog::error("{} of the {} lines so far failed. The first: {}", with_commas(tally.failed),
                  with_commas(tally.done), printable(tally.first_error));
  }
  Descriptor out("-", O_WRONLY);
  while (items.await(options.go_on, tally) && !items.ended() && options.go_on(tally))
    out.write(split_line(items.take(), *findings));
  out.close();
  return tally;
}

}  // namespace attn_run::batch
