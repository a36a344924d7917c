// Resuming. A good line is work to protect: it stays if it is what this run would write, and else the run is
// refused. A failed line protects nothing, so whatever row is now in its place runs, which is how a mended
// row gets its result. That row may have more or fewer samples than before, so the next good line is the
// anchor.
//
// A good line runs again only as part of a mend: its files are gone, another sample of its row failed and the
// row was changed, or a setting was changed as an error asked and the line depends on it.
#include "old_lines.h"

#include <algorithm>
#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"

namespace attn_run::batch {
namespace {

// The settings that may change in a mend, and words of the errors that each can mend. Calibration rests on
// the first rows, so it changes with whichever of them is mended.
constexpr auto remedies =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"max_tokens", "(`max_tokens`)"},
                                                                  {"truncate", "context"},
                                                                  {"max_dump_size", "`max_dump_size`"},
                                                                  {"calibrate", ""}});

bool same_request(const LineParts& one, const LineParts& other) {
  return one.request == other.request && one.model == other.model;
}

// A row without an id has one of two, as ItemReader finds the ids of the other rows.
bool same_row(const LineParts& old, const LineParts& now, const Record& record) {
  const uint64_t number = record.row.number;
  return old.ids == now.ids || (!record.has_own_id && (old.ids == fmt::format(R"({{"id":{})", number) ||
                                                       old.ids == fmt::format(R"({{"id":"{}")", number) ||
                                                       old.ids == fmt::format(R"({{"id":"row {}")", number)));
}

}  // namespace

// A table's row may have newlines between quotes.
size_t LineCursor::find_end(size_t from, bool& in_quotes) const {
  if (table_ == nullptr) return buffer_.find('\n', from);
  for (size_t at = from; at < buffer_.size(); ++at) {
    if (buffer_[at] == '"') in_quotes = !in_quotes;
    if (buffer_[at] == '\n' && !in_quotes) return at;
  }
  return std::string::npos;
}

void LineCursor::next() {
  constexpr size_t block = 65536;
  offset_ += length_;
  begin_ += length_;
  bool in_quotes = false;
  size_t end = find_end(begin_, in_quotes);
  while (end == std::string::npos) {
    buffer_.erase(0, std::exchange(begin_, 0));
    const size_t had = buffer_.size();
    const size_t more = std::min<uint64_t>(block, file_.old_size() - offset_ - had);
    // Reading on through one endless line of some other file could take all memory.
    if (more == 0 || (table_ == nullptr && had > 0 && buffer_[0] != '{' && buffer_[0] != '\0')) break;
    buffer_.resize(had + more);
    file_.read_old(offset_ + had, {&buffer_[had], more});
    end = find_end(had, in_quotes);
  }
  is_whole_ = end != std::string::npos;
  length_ = is_whole_ ? end + 1 - begin_ : buffer_.size();
  if (table_ != nullptr) decoded_ = is_whole_ ? table_->as_line(stored()) : "";
}

Past OldLines::take(const Item& item) {
  if (ended()) return {};
  const std::string start = checks_.line_start(item);
  if (!cursor_.is_whole()) return take_torn(item, start);
  if (cursor_.line().empty()) refuse("is damaged, or another program has saved the file since");
  return LineParts(cursor_.line()).failed() ? take_failed(item, start) : take_good(item, start);
}

void OldLines::check_torn(const Item& item, std::string_view start) const {
  // After a power cut, some file systems leave zeros where the last bytes would have been.
  const std::string_view text = cursor_.line().substr(0, cursor_.line().find_last_not_of('\0') + 1);
  const auto could_be = [&](std::string_view head) {
    return text.starts_with(head) || head.starts_with(text);
  };
  // Part of a line is worth nothing, so it need only show that the file is one of results.
  const bool is_part =
      !Json::accept(text) &&
      could_be(line_number_ > 1 ? R"({"id":)" : std::string(LineParts(start).ids) + R"(,"check":)");
  if (!could_be(start) && !is_part && !LineParts(text).failed()) refuse(checks_.difference(text, item));
}

Past OldLines::take_torn(const Item& item, std::string_view start) {
  if (table_ == nullptr) check_torn(item, start);
  if (table_ != nullptr && !table_->could_be_torn(cursor_.stored())) refuse("is damaged");
  file_.drop_torn(cursor_.stored().size());
  cursor_.next();
  return {};
}

Past OldLines::take_failed(const Item& item, std::string_view start) {
  const LineParts old(cursor_.line());
  const LineParts now(start);
  if (cursor_.line().starts_with(start)) {
    const std::string place = fmt::format(R"("line {}: )", item.record->row.line);
    if (old.rest.find(place) == std::string_view::npos) return take_line(Past::Use::nothing);
    // The same request would write the same tokens, at the price of the longest answer there can be.
    const bool is_certain = old.rest.starts_with(R"(,"error":)" + place + "the JSON was cut short");
    return take_line(is_certain ? Past::Use::line : Past::Use::line_if_fails);
  }
  if (const LineParts good(next_good_line()); same_request(good, now) && same_row(good, now, *item.record)) {
    uint64_t left_over = 0;
    while (cursor_.offset() < ahead_->offset()) left_over += take_line(Past::Use::nothing).bytes;
    Past past = take_good(item, start);
    past.bytes += left_over;
    past.is_stored = false;
    return past;
  }
  if (std::exchange(mended_, item.record) == item.record && old.ids != now.ids) return {};
  return take_line(Past::Use::nothing);
}

Past OldLines::take_good(const Item& item, std::string_view start) {
  const std::string_view line = cursor_.line();
  const LineParts old(line);
  const LineParts now(start);
  const bool is_its_row = same_row(old, now, *item.record);
  if (old.model != now.model) refuse(checks_.difference(line, item));
  saw_these_settings_ = saw_these_settings_ || old.settings == now.settings;
  const std::string setting = old.settings == now.settings ? "" : allowed_change(item);
  if (!is_its_row && item.record == mended_) return {};
  // Nothing below may blame the setting that is allowed to differ.
  std::string updated(line);
  updated.replace(static_cast<size_t>(old.settings.data() - line.data()), now.settings.size(), now.settings);
  if (!is_its_row || old.request != now.request) {
    if (!is_its_row || item.record->results == 1 || !failures().sampled.contains(hash_text(old.ids)))
      refuse(checks_.difference(updated, item));
    mended_ = item.record;
    return take_line(Past::Use::nothing);
  }

  const size_t check_at = cursor_.stored().find(old.check);
  Past past = take_line(stands(item, updated, setting) ? Past::Use::line : Past::Use::nothing);
  past.line.replace(check_at, now.check.size(), now.check);
  past.is_stored = setting.empty();
  return past;
}

// The one setting that differs from the line's. The error that asks for it may be in another shard's file.
std::string OldLines::allowed_change(const Item& item) {
  const LineParts old(cursor_.line());
  std::string setting = checks_.changed_setting(old).value_or("");
  const bool is_remedy =
      (setting != "calibrate" || checks_.was_and_is_set(old, setting)) &&
      std::ranges::any_of(remedies, [&](const auto& remedy) { return remedy.first == setting; });
  if (!is_remedy || !(is_shard_ || is_asked_for(setting))) refuse(checks_.difference(cursor_.line(), item));
  return setting;
}

bool OldLines::stands(const Item& item, std::string_view line, const std::string& setting) {
  try {
    if (workload_.still_stands(item, line, setting)) return true;
  } catch (const Error& error) {
    refuse(Json::accept(line) ? error.what() : "is damaged");
  } catch (const Json::exception&) {
    refuse("is damaged");
  }
  if (!setting.empty() && !is_asked_for(setting)) refuse(checks_.difference(cursor_.line(), item));
  return false;
}

Past OldLines::take_line(Past::Use use) {
  const std::string_view line = cursor_.line();
  if (line.ends_with("\r\n")) refuse("ends in CRLF, so another program has rewritten the file");
  if (!line.ends_with("}\n") || !Json::accept(line)) refuse("is damaged");
  Past past{use, std::string(cursor_.stored()), cursor_.stored().size(), true};
  cursor_.next();
  ++line_number_;
  return past;
}

uint64_t OldLines::take_rest() {
  uint64_t bytes = 0;
  while (!ended()) {
    if (!cursor_.is_whole() || !LineParts(cursor_.line()).failed())
      refuse("has no request in the input, which ends before it");
    bytes += take_line(Past::Use::nothing).bytes;
  }
  return bytes;
}

std::string_view OldLines::next_good_line() {
  if (!ahead_ || ahead_->offset() < cursor_.offset()) ahead_.emplace(file_, cursor_.offset(), table_);
  while (ahead_->is_whole() && LineParts(ahead_->line()).failed()) ahead_->next();
  return ahead_->is_whole() ? ahead_->line() : std::string_view();
}

// A slip of the hand must not rewrite results, so an error has to ask for the change. If earlier lines have
// it already, a run that made it was stopped.
bool OldLines::is_asked_for(const std::string& setting) {
  return saw_these_settings_ || failures().settings.contains(setting);
}

const OldLines::Failures& OldLines::failures() {
  if (failures_) return *failures_;
  Failures& found = failures_.emplace();
  for (LineCursor all = first_line(); all.is_whole(); all.next()) {
    const LineParts line(all.line());
    if (!line.failed()) continue;
    const std::string_view error = line.rest.substr(0, line.rest.find(R"(,"meta":)"));
    if (error.find(R"(,"sample":)") != error.npos) found.sampled.insert(hash_text(line.ids));
    for (const auto& [setting, words] : remedies) {
      if (error.find(spell(words)) != error.npos) found.settings.emplace(setting);
    }
  }
  return found;
}

void OldLines::refuse(std::string_view why) const {
  fail(
      "cannot resume {}: its {} {} {}.\n{}. Undo the difference, choose another `output`, or start again "
      "with "
      "`overwrite`.",
      file_.name(), table_ != nullptr ? "row" : "line", line_number_, why,
      file_.was_rewritten() ? "Some earlier lines were mended, and the rest is as it was"
                            : "Nothing was changed");
}

}  // namespace attn_run::batch
