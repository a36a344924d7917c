#include "items.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "meaning.h"

namespace attn_run::batch {
namespace {

RowOptions row_options(const Input& input, const Workload& workload) {
  if (input.is_split) return {.format = RowFormat::jsonl};
  RowOptions options = workload.row_options();
  options.format = input.format;
  options.encoding = input.encoding;
  if (workload.keep())
    options.known.insert(options.known.end(), workload.keep()->begin(), workload.keep()->end());
  options.known.emplace_back("id");
  return options;
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<uint64_t> index = as_number<uint64_t>(text.substr(0, slash));
  const std::optional<uint64_t> count = as_number<uint64_t>(slash == text.npos ? "" : text.substr(slash + 1));
  if (!index || !count || *index >= *count) {
    fail_usage("`shard`: expected I/N with I from 0 to N - 1, such as 0/4, but found '{}'", printable(text));
  }
  return {*index, *count};
}

ItemReader::ItemReader(const Input& input, const Workload& workload)
    : workload_(workload),
      input_(input),
      rows_(input.path, row_options(input, workload)),
      to_skip_(input.shard.index) {
  peek();
}

const Item* ItemReader::peek() {
  if (!next_ && input_.is_split) {
    if (std::optional<InputRow> row = rows_.next()) next_ = item_from_split(std::move(*row));
  }
  while (!next_ && !input_.is_split && (record_ || read_record())) {
    const uint64_t skipped = std::min<uint64_t>(to_skip_, record_->results - sample_);
    to_skip_ -= skipped;
    sample_ += skipped;
    if (sample_ < record_->results) {
      if (!std::exchange(knows_meaning_, true)) find_meaning(*record_);
      next_ = {record_, sample_, fraction_after(sample_)};
      ++sample_;
      to_skip_ = input_.shard.count - 1;
    }
    if (sample_ == record_->results) record_.reset();
  }
  return next_ ? &*next_ : nullptr;
}

bool ItemReader::await(const std::function<bool(const Tally&)>& go_on, const Tally& tally) {
  for (; peek() == nullptr && !ended(); wait()) {
    if (!go_on(tally)) return false;
  }
  return true;
}

Item ItemReader::take() { return *std::exchange(next_, std::nullopt); }

bool ItemReader::ended() const {
  return !next_ && !record_ && (reached_limit() || (ahead_.empty() && !fault_ && rows_.ended()));
}

std::optional<Records> ItemReader::first_rows(const std::function<bool()>& go_on) {
  while (first_rows_.size() < workload_.rows_to_study()) {
    if (!go_on()) return std::nullopt;
    if (read_ahead()) continue;
    if (fault_) std::rethrow_exception(fault_);
    if (rows_.ended()) break;
    wait();
  }
  return std::exchange(first_rows_, {});
}

const std::vector<std::string>& ItemReader::field_names() {
  if (input_.is_split || knows_all_fields_) return field_names_;
  look_ahead();
  // The rows of JSON need not be alike, so a file of them is read through once more.
  const bool is_json = rows_.format() == RowFormat::jsonl || rows_.format() == RowFormat::json;
  knows_all_fields_ = !fault_ && (rows_.ended() || (!is_json && !field_names_.empty()));
  if (!is_json || knows_all_fields_ || !rows_.fraction_read() || input_.path == "-") return field_names_;
  try {
    RowReader again(input_.path, row_options(input_, workload_));
    while (const std::optional<InputRow> row = again.read()) note_fields(*row);
    knows_all_fields_ = true;
  } catch (const Error&) {
    // The run reports it when it gets there.
  }
  return field_names_;
}

void ItemReader::note_fields(const InputRow& row) {
  constexpr size_t most_fields = 65536;
  if (!row.fields.is_object()) return;
  for (const auto& [name, value] : row.fields.items()) {
    if (field_names_.size() < most_fields && known_fields_.insert(name).second) field_names_.push_back(name);
  }
}

// As far as there is room, without waiting.
void ItemReader::look_ahead() {
  constexpr size_t most_rows = 4096;
  constexpr size_t most_bytes = size_t{4} << 20;
  while (ahead_.size() < most_rows && bytes_ahead_ < most_bytes && read_ahead()) {
  }
}

bool ItemReader::read_ahead() {
  std::optional<InputRow> row;
  try {
    if (!fault_) row = rows_.next();
  } catch (const Error&) {
    fault_ = std::current_exception();
  }
  if (!row) return false;
  note_fields(*row);
  try {
    if (row->error.empty() && rows_.format() == RowFormat::csv) workload_.read_cells(row->fields);
  } catch (const Error& error) {
    row->error = error.what();
    row->hash = hash_text(dump_json(row->fields));
  }
  const Record& record =
      *ahead_.emplace_back(Read{make_record(std::move(*row)), rows_.fraction_read()}).record;
  bytes_ahead_ += record.bytes;
  if (record.has_own_id) note_id(record);
  if (record.row.number <= workload_.rows_to_study()) first_rows_.push_back(ahead_.back().record);
  return true;
}

void ItemReader::note_id(const Record& record) {
  std::string digits = record.id.is_string() ? record.id.get<std::string>() : dump_json(record.id);
  if (digits.ends_with(".0")) digits.resize(digits.size() - 2);
  const std::optional<uint64_t> id = as_number<uint64_t>(digits);
  if (!id || *id == record.row.number) return;
  const auto [least, most] = other_ids_.value_or(std::pair(*id, *id));
  other_ids_ = {std::min(least, *id), std::max(most, *id)};
}

// A row without an id is known by its number, unless that could be taken for another row's id. That row may
// come later.
void ItemReader::choose_id(Record& record) {
  look_ahead();
  if (!other_ids_) return;
  const uint64_t number = record.row.number;
  // A broken row may well have an id of its own, which its number would then pose as.
  if (!record.row.error.empty() || (number >= other_ids_->first && number <= other_ids_->second))
    record.id = fmt::format("row {}", number);
}

void ItemReader::find_meaning(Record& record) const {
  if (!record.row.error.empty()) {
    if (!record.row.fields.empty()) record.new_meaning = meaning::bad_cell;
    return;
  }
  try {
    record.new_meaning = workload_.new_meaning(record.row);
  } catch (const Error&) {
    // start() reports it.
  }
}

bool ItemReader::read_record() {
  if (reached_limit()) return false;
  if (ahead_.empty() && !read_ahead()) {
    if (fault_) std::rethrow_exception(fault_);
    return false;
  }
  const auto [record, fraction] = std::move(ahead_.front());
  ahead_.pop_front();
  bytes_ahead_ -= record->bytes;
  last_number_ = record->row.number;
  if (last_number_ == 1) workload_.check_settings(record->row);
  if (!record->has_own_id) choose_id(*record);
  if (workload_.wants_names()) {
    const Json ids = workload_.identify(*record);
    record->name = names_.claim(ids.back(), last_number_);
  }
  record_ = record;
  sample_ = 0;
  knows_meaning_ = false;

  fraction_before_ = fraction_.value_or(0);
  fraction_ = fraction;
  if (input_.limit)
    fraction_ = std::max(fraction_.value_or(0),
                         static_cast<double>(last_number_) / static_cast<double>(*input_.limit));
  return true;
}

std::shared_ptr<Record> ItemReader::make_record(InputRow row) const {
  auto record = std::make_shared<Record>();
  record->id = row.number;
  record->hash = row.hash;
  if (const Json* id = find_field(row.fields, "id")) {
    record->id = *id;
    record->has_own_id = true;
  }
  if (row.error.empty()) {
    const std::string text = dump_json(row.fields);
    record->hash = hash_text(text);
    record->bytes = text.size();
    record->results = workload_.result_count(row);
  }
  record->row = std::move(row);
  return record;
}

std::optional<double> ItemReader::fraction_after(size_t sample) const {
  if (!fraction_) return std::nullopt;
  const double share = static_cast<double>(sample + 1) / static_cast<double>(record_->results);
  return fraction_before_ + share * (*fraction_ - fraction_before_);
}

Item ItemReader::item_from_split(InputRow row) {
  try {
    Json& line = row.fields;
    const std::shared_ptr<Record> record = make_record({.number = line.at("number"),
                                                        .line = line.at("line"),
                                                        .fields = line.value("fields", Json::object()),
                                                        .error = line.value("error", ""),
                                                        .hash = line.value("hash", uint64_t{0})});
    note_fields(record->row);
    record->name = line.value("name", "");
    record->id = line.value("id", record->id);
    find_meaning(*record);
    const size_t sample = line.value("sample", size_t{0});
    const bool named = !workload_.wants_names() || FileNames::could_have_made(record->name);
    const Json findings = line.value("findings", Json());
    if (findings_.is_null()) findings_ = findings;
    const bool studied = findings == findings_ && findings.is_object() == (workload_.rows_to_study() > 0);
    if (record->row.fields.is_object() && sample < record->results && named && studied)
      return {record, sample};
  } catch (const Json::exception&) {
  }
  fail("line {} of the input is not one that `split` wrote with these options", row.line);
}

std::string split_line(const Item& item, const Json& findings) {
  const Record& record = *item.record;
  Json line{{"number", record.row.number}, {"line", record.row.line}};
  if (record.results > 1) line["sample"] = item.sample;
  if (!record.name.empty()) line["name"] = record.name;
  if (!record.has_own_id && record.id != record.row.number) line["id"] = record.id;
  if (record.row.fields.is_object()) line["fields"] = record.row.fields;
  if (!record.row.error.empty()) {
    line["error"] = show_stray_bytes(record.row.error);
    line["hash"] = record.hash;
  }
  if (!findings.is_null()) line["findings"] = findings;
  return dump_json(line) + '\n';
}

std::string at_line(const Item& item, std::string_view cause) {
  return fmt::format("line {}: {}", item.record->row.line, show_stray_bytes(cause));
}

Work start(Workload& workload, const Item& item) {
  if (!item.record->row.error.empty()) throw Error(item.record->row.error);
  return workload.start(item);
}

}  // namespace attn_run::batch
