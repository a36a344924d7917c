#include "items.h"

#include <algorithm>
#include <charconv>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/utf8.h"
#include "fields.h"
#include "meaning.h"

namespace attn_run::batch {
namespace {

RowOptions row_options(const Input& input, const Workload& workload) {
  if (input.is_split) return {.format = RowFormat::jsonl};
  RowOptions options = workload.row_options();
  options.format = input.format;
  options.encoding = input.encoding;
  options.known.emplace_back("id");
  return options;
}

std::optional<uint64_t> whole_number(std::string_view digits) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<uint64_t> index = whole_number(text.substr(0, slash));
  const std::optional<uint64_t> count = whole_number(slash == text.npos ? "" : text.substr(slash + 1));
  if (!index || !count || *index >= *count) {
    fail_usage("`shard`: expected I/N with I from 0 to N - 1, such as 0/4, but found '{}'", printable(text));
  }
  return {*index, *count};
}

ItemReader::ItemReader(const Input& input, const Workload& workload)
    : workload_(workload),
      rows_(input.path, row_options(input, workload)),
      is_split_(input.is_split),
      shard_(input.shard),
      limit_(input.limit),
      to_skip_(shard_.index) {
  peek();
}

const Item* ItemReader::peek() {
  if (!next_ && is_split_) {
    if (std::optional<InputRow> row = rows_.next()) next_ = item_from_split(std::move(*row));
  }
  while (!next_ && !is_split_ && (source_ || read_source())) {
    const uint64_t skipped = std::min<uint64_t>(to_skip_, source_->results - sample_);
    to_skip_ -= skipped;
    sample_ += skipped;
    if (sample_ < source_->results) {
      if (!std::exchange(knows_meaning_, true)) find_meaning(*source_);
      next_ = {source_, sample_, fraction_after(sample_)};
      ++sample_;
      to_skip_ = shard_.count - 1;
    }
    if (sample_ == source_->results) source_.reset();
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
  return !next_ && !source_ && (reached_limit() || (ahead_.empty() && !fault_ && rows_.ended()));
}

bool ItemReader::read_ahead() {
  std::optional<InputRow> row;
  try {
    if (!fault_) row = rows_.next();
  } catch (const Error&) {
    fault_ = std::current_exception();
  }
  if (!row) return false;
  try {
    if (row->error.empty() && rows_.format() == RowFormat::csv) workload_.read_cells(row->fields);
  } catch (const Error& error) {
    row->error = error.what();
    row->hash = hash_text(dump_json(row->fields));
  }
  const Source& source =
      *ahead_.emplace_back(Read{make_source(std::move(*row)), rows_.fraction_read()}).source;
  bytes_ahead_ += source.bytes;
  if (source.has_own_id) note_id(source);
  return true;
}

void ItemReader::note_id(const Source& source) {
  std::string digits = source.id.is_string() ? source.id.get<std::string>() : dump_json(source.id);
  if (digits.ends_with(".0")) digits.resize(digits.size() - 2);
  const std::optional<uint64_t> id = whole_number(digits);
  if (!id || *id == source.row.number) return;
  const auto [least, most] = other_ids_.value_or(std::pair(*id, *id));
  other_ids_ = {std::min(least, *id), std::max(most, *id)};
}

// A row without an id is known by its number, unless that could be taken for another row's id. That row may
// come later, so this looks at as many as there is room for, without waiting for any.
void ItemReader::choose_id(Source& source) {
  constexpr size_t most_rows = 4096;
  constexpr size_t most_bytes = size_t{4} << 20;
  while (ahead_.size() < most_rows && bytes_ahead_ < most_bytes && read_ahead()) {
  }
  if (!other_ids_) return;
  const uint64_t number = source.row.number;
  // A broken row may well have an id of its own, which its number would then pose as.
  if (!source.row.error.empty() || (number >= other_ids_->first && number <= other_ids_->second))
    source.id = fmt::format("row {}", number);
}

void ItemReader::find_meaning(Source& source) const {
  if (!source.row.error.empty()) {
    if (!source.row.fields.empty()) source.new_meaning = meaning::bad_cell;
    return;
  }
  try {
    source.new_meaning = workload_.new_meaning(source.row);
  } catch (const Error&) {
    // start() reports it.
  }
}

bool ItemReader::read_source() {
  if (reached_limit()) return false;
  if (ahead_.empty() && !read_ahead()) {
    if (fault_) std::rethrow_exception(fault_);
    return false;
  }
  const auto [source, fraction] = std::move(ahead_.front());
  ahead_.pop_front();
  bytes_ahead_ -= source->bytes;
  last_number_ = source->row.number;
  if (last_number_ == 1) workload_.check_settings(source->row);
  if (!source->has_own_id) choose_id(*source);
  if (workload_.wants_names()) {
    const Json ids = workload_.identify(*source);
    source->name = names_.claim(ids.back(), last_number_);
  }
  source_ = source;
  sample_ = 0;
  knows_meaning_ = false;

  fraction_before_ = fraction_.value_or(0);
  fraction_ = fraction;
  if (limit_)
    fraction_ =
        std::max(fraction_.value_or(0), static_cast<double>(last_number_) / static_cast<double>(*limit_));
  return true;
}

std::shared_ptr<Source> ItemReader::make_source(InputRow row) const {
  auto source = std::make_shared<Source>();
  source->id = row.number;
  source->hash = row.hash;
  if (const Json* id = find_field(row.fields, "id")) {
    source->id = *id;
    source->has_own_id = true;
  }
  if (row.error.empty()) {
    const std::string text = dump_json(row.fields);
    source->hash = hash_text(text);
    source->bytes = text.size();
    source->results = workload_.result_count(row);
  }
  source->row = std::move(row);
  return source;
}

std::optional<double> ItemReader::fraction_after(size_t sample) const {
  if (!fraction_) return std::nullopt;
  const double share = static_cast<double>(sample + 1) / static_cast<double>(source_->results);
  return fraction_before_ + share * (*fraction_ - fraction_before_);
}

Item ItemReader::item_from_split(InputRow row) const {
  try {
    Json& line = row.fields;
    const std::shared_ptr<Source> source = make_source({.number = line.at("number"),
                                                        .line = line.at("line"),
                                                        .fields = line.value("fields", Json::object()),
                                                        .error = line.value("error", ""),
                                                        .hash = line.value("hash", uint64_t{0})});
    source->name = line.value("name", "");
    source->id = line.value("id", source->id);
    find_meaning(*source);
    const size_t sample = line.value("sample", size_t{0});
    const bool named = !workload_.wants_names() || FileNames::could_have_made(source->name);
    if (source->row.fields.is_object() && sample < source->results && named) return {source, sample};
  } catch (const Json::exception&) {
  }
  fail("line {} of the input is not one that `split` wrote with these options", row.line);
}

std::string split_line(const Item& item) {
  const Source& source = *item.source;
  Json line{{"number", source.row.number}, {"line", source.row.line}};
  if (source.results > 1) line["sample"] = item.sample;
  if (!source.name.empty()) line["name"] = source.name;
  if (!source.has_own_id && source.id != source.row.number) line["id"] = source.id;
  if (source.row.fields.is_object()) line["fields"] = source.row.fields;
  if (!source.row.error.empty()) {
    line["error"] = show_stray_bytes(source.row.error);
    line["hash"] = source.hash;
  }
  return dump_json(line) + '\n';
}

std::string at_line(const Item& item, std::string_view cause) {
  return fmt::format("line {}: {}", item.source->row.line, show_stray_bytes(cause));
}

std::unique_ptr<Task> start(Workload& workload, const Item& item) {
  if (!item.source->row.error.empty()) throw Error(item.source->row.error);
  return workload.start(item);
}

}  // namespace attn_run::batch
