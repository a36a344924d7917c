#pragma once

#include <deque>
#include <exception>
#include <unordered_set>

#include "attn_run/batch/run.h"
#include "file_names.h"

namespace attn_run::batch {

// Turns the rows of an input into the items of one shard.
class ItemReader {
 public:
  // Reads up to the first item, unless that means waiting, so that a wrong input or setting shows at once.
  ItemReader(const Input& input, const Workload& workload);

  // The next item, or null if it has not arrived or the input has ended(). It never waits.
  const Item* peek();
  // The item that peek() showed.
  Item take();
  bool ended() const;
  void wait() { rows_.wait(); }

  // Waits for the next item or the input's end. False if `go_on` says to stop first.
  bool await(const std::function<bool(const Tally&)>& go_on, const Tally& tally);

  // The input's first rows, as many as the workload studies, whatever the shard and limit. It waits for them,
  // and gives nothing if `go_on` says to stop first.
  std::optional<Records> first_rows(const std::function<bool()>& go_on);
  // What the process that split the input found in those rows, once there is an item.
  const Json& findings() const { return findings_; }

  // The fields of all rows, in the order in which they first appear. Of a pipe, those that have arrived.
  const std::vector<std::string>& field_names();
  bool knows_all_fields() const { return knows_all_fields_; }

  // Whether it ended at the limit, not at the end of the input.
  bool reached_limit() const { return input_.limit && last_number_ >= *input_.limit; }

  // An Error if the input was rewritten since it was opened.
  void check_unchanged() { rows_.check_unchanged(); }

 private:
  // A row that has been read, and the share of the input that ends with it.
  struct Read {
    std::shared_ptr<Record> record;
    std::optional<double> fraction;
  };

  bool read_ahead();
  void look_ahead();
  void note_fields(const InputRow& row);
  void note_id(const Record& record);
  void choose_id(Record& record);
  bool read_record();
  void find_meaning(Record& record) const;
  Item item_from_split(InputRow row);
  std::shared_ptr<Record> make_record(InputRow row) const;
  std::optional<double> fraction_after(size_t sample) const;

  const Workload& workload_;
  Input input_;
  RowReader rows_;
  FileNames names_;

  Records first_rows_;
  Json findings_;
  std::vector<std::string> field_names_;
  std::unordered_set<std::string> known_fields_;
  bool knows_all_fields_ = false;

  std::deque<Read> ahead_;
  size_t bytes_ahead_ = 0;
  std::exception_ptr fault_;  // in the input, after those rows
  // From the least to the greatest id so far that is a whole number, and not its own row's.
  std::optional<std::pair<uint64_t, uint64_t>> other_ids_;

  std::optional<Item> next_;
  std::shared_ptr<Record> record_;  // the latest
  bool knows_meaning_ = false;
  size_t sample_ = 0;  // its next
  uint64_t last_number_ = 0;
  uint64_t to_skip_;  // results of other shards before the next of this one
  double fraction_before_ = 0;
  std::optional<double> fraction_;
};

// A line that stands for the item in another process.
std::string split_line(const Item& item, const Json& findings);

// "line 3: <cause>"
std::string at_line(const Item& item, std::string_view cause);

// The item's work, or an Error for a broken row.
Work start(Workload& workload, const Item& item);

}  // namespace attn_run::batch
