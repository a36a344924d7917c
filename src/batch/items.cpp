#include "items.h"

#include <algorithm>
#include <charconv>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/utf8.h"

namespace attn_run::batch {
namespace {

RowOptions row_options(const Input& input, const Workload& workload) {
  if (input.is_split) return {.format = RowFormat::jsonl};
  RowOptions options = workload.row_options();
  options.format = input.format;
  options.known.emplace_back("id");
  return options;
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  Shard shard;
  const auto read = [](std::string_view digits, uint64_t& number) {
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return error == std::errc() && end == digits.data() + digits.size();
  };
  const size_t slash = text.find('/');
  if (slash == text.npos || !read(text.substr(0, slash), shard.index) ||
      !read(text.substr(slash + 1), shard.count) || shard.index >= shard.count) {
    fail_usage("--shard: expected I/N with I from 0 to N - 1, such as 0/4, but found '{}'", printable(text));
  }
  return shard;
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

bool ItemReader::ended() const { return !next_ && !source_ && (rows_.ended() || reached_limit()); }

bool ItemReader::read_source() {
  std::optional<InputRow> row = reached_limit() ? std::nullopt : rows_.next();
  if (!row) return false;
  if (row->error.empty() && rows_.format() == RowFormat::csv) workload_.read_cells(row->fields);
  if (row->number == 1) workload_.check_settings(*row);
  last_number_ = row->number;
  const std::shared_ptr<Source> source = make_source(std::move(*row));
  if (workload_.wants_names()) {
    const Json ids = workload_.identify(*source);
    source->name = names_.claim(ids.back(), last_number_);
  }
  source_ = source;
  sample_ = 0;

  fraction_before_ = fraction_.value_or(0);
  fraction_ = rows_.fraction_read();
  if (limit_)
    fraction_ =
        std::max(fraction_.value_or(0), static_cast<double>(last_number_) / static_cast<double>(*limit_));
  return true;
}

std::shared_ptr<Source> ItemReader::make_source(InputRow row) const {
  auto source = std::make_shared<Source>();
  source->id = row.number;
  source->hash = row.hash;
  if (row.error.empty()) {
    if (const auto id = row.fields.find("id"); id != row.fields.end() && !id->is_null()) source->id = *id;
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
    const size_t sample = line.value("sample", size_t{0});
    const bool named = !workload_.wants_names() || FileNames::could_have_made(source->name);
    if (source->row.fields.is_object() && sample < source->results && named) return {source, sample};
  } catch (const Json::exception&) {
  }
  fail("line {} of the input is not one that --split wrote with these options", row.line);
}

std::string split_line(const Item& item) {
  const Source& source = *item.source;
  Json line{{"number", source.row.number}, {"line", source.row.line}};
  if (source.results > 1) line["sample"] = item.sample;
  if (!source.name.empty()) line["name"] = source.name;
  if (source.row.error.empty()) {
    line["fields"] = source.row.fields;
  } else {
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
