// What a command does with the rows of a file. Order, shards, checks and resuming are the same for all.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/formats/rows.h"
#include "attn_run/generate/job.h"

namespace attn_run {
class Engine;
}

namespace attn_run::batch {

// A row of the input, as all of its results share it.
struct Record {
  InputRow row;
  Json id;  // its own, or else made from its number
  bool has_own_id = false;
  size_t results = 1;            // lines of output
  uint64_t hash = 0;             // of its content
  size_t bytes = 0;              // about what it takes in memory
  std::string name;              // unique and safe as a file name, if the workload wants one
  std::string_view new_meaning;  // see Workload
};

using Records = std::vector<std::shared_ptr<const Record>>;

// What one line of the output answers.
struct Item {
  std::shared_ptr<const Record> record;
  size_t sample = 0;
  std::optional<double> fraction;  // of the input that is done once this is, if that is known
};

struct TokenCount {
  uint64_t prompt = 0;
  uint64_t output = 0;

  void operator+=(const TokenCount& more) {
    prompt += more.prompt;
    output += more.output;
  }
};

// The jobs that answer an item, and how they become its line.
struct Work {
  struct Part {
    std::shared_ptr<Job> job;
    uint64_t bytes = 0;  // that its recorder will take; the job waits until there is room for them
    // Called in order, for each job that succeeds. An Error stops the whole run.
    std::function<void(Work&)> then;
  };

  std::vector<Part> parts;
  // Once all are done: the members of the line, after `check`. An Error fails this line alone.
  std::function<Json()> result;
  Json extras = Json::object();  // more members, after those
  TokenCount tokens;             // until it is done, `output` is the most that there can be
  std::vector<TokenId> prompt;   // what the model reads first
  std::optional<double> held;    // once it is done: the probability of all its choices together
  std::function<std::span<const float>()> vector;  // once it is done, if results have one
};

// A part of each result, as a table shows it.
struct Column {
  std::string title;
  std::string member;
  std::optional<std::string> key;  // inside that member

  // Null if the result lacks it.
  Json value(const Json& result) const;
};

// The fields to return under `meta`; left out, all of them.
using Keep = std::optional<std::vector<std::string>>;

class Workload {
 public:
  // `announce` names each field that goes under `meta` in the log once, since it may be a misspelt setting.
  explicit Workload(Keep keep = {}, bool announce = false) : keep_(std::move(keep)), announce_(announce) {}
  virtual ~Workload() = default;

  const Keep& keep() const { return keep_; }

  virtual RowOptions row_options() const = 0;

  // Every setting that changes results, by name; null where it is not set.
  virtual Json settings() const = 0;

  // An Error if the settings are wrong, as far as the input's first row can tell.
  virtual void check_settings(const InputRow& /*first*/) const {}

  // A usage error if another process with the same options would write other lines.
  virtual void check_shareable() const {}

  // Called before settings(), with the output's first line (null if it has none), or nothing if it is no
  // file. It may take up what an earlier run left to chance, and returns members that record that in each
  // line.
  virtual Json join_output(const std::optional<Json>& /*first_line*/) { return Json::object(); }

  // How many of the input's first rows every result rests on, as it does with calibration.
  virtual size_t rows_to_study() const { return 0; }
  virtual bool could_calibrate() const { return false; }
  // What they show, or null if `go_on` says to stop.
  virtual Json study(Engine& /*engine*/, const Records& /*rows*/, const std::function<bool()>& /*go_on*/) {
    return Json::object();
  }
  // Called before settings(), with what study() returned in this process or another.
  virtual void adopt(const Json& /*findings*/) {}

  // For results as a table, where the rows have these fields. The first has no key.
  virtual std::vector<Column> columns(const std::vector<std::string>& fields) const = 0;

  // A table has only text: gives its cells the types that they would have in JSON. An Error breaks the row.
  virtual void read_cells(Json& fields) const = 0;

  // The numbers in each result's vector, which a .npy output holds. 0 if there is none.
  virtual size_t vector_size() const { return 0; }

  // Whether results have no output tokens.
  virtual bool only_reads() const { return false; }

  // Whether start(), failure() and each Work's `result` may run for several items at once.
  virtual bool is_thread_safe() const { return false; }

  virtual bool wants_names() const { return false; }

  // The next three are called for every row that a run skips, so they are cheap and never fail.
  virtual size_t result_count(const InputRow& /*row*/) const { return 1; }
  // The members of a line before `check`.
  virtual Json identify(const Record& record) const { return {{"id", record.id}}; }
  // Whatever else a row's place in the file decides about its results.
  virtual uint64_t seed(const InputRow& /*row*/) const { return 0; }

  // The row is not broken. An Error fails this line alone.
  virtual Work start(const Item& item) = 0;

  // Why release 0.1 answered this row, which is not broken, in another way; else nothing. See
  // batch/meaning.h. An Error means that the row fails, as it did then.
  virtual std::string_view new_meaning(const InputRow& /*row*/) const { return ""; }

  // Whether a good line with the item's check is still all that it would write. It was written with another
  // value of `setting`, if that names one. An Error, which ends "its line 3 ...", if the run must not go on.
  virtual bool still_stands(const Item& /*item*/, std::string_view /*line*/, std::string_view setting) {
    return setting.empty();
  }

  // The members of a failed line after `check`. The first is "error".
  virtual Json failure(const Item& item, const std::string& message);

 protected:
  // Whether the row's field of that name is read, and so is not the user's own.
  virtual bool is_setting(const Json& /*fields*/, const std::string& /*name*/) const { return false; }

  // Adds `meta`, if there is any: the fields that were asked for, or else all but `id` and the settings.
  Json with_meta(Json members, const Json& fields);

 private:
  Keep keep_;
  bool announce_;
  std::mutex mentioning_;
  std::set<std::string> mentioned_;
};

}  // namespace attn_run::batch
