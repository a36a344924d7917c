#include "result_file.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "attn_run/base/error.h"
#include "attn_run/base/output_file.h"

namespace attn_run::batch {
namespace {

namespace fs = std::filesystem;

// Makes room for it if it is not there yet.
bool prepare_regular(const fs::path& path) {
  if (is_written_directly(path)) return false;
  make_parent_folders(path);
  return true;
}

}  // namespace

ResultFile::ResultFile(const fs::path& path, bool overwrite)
    : is_regular_(prepare_regular(path)),
      file_(path, O_APPEND | (is_regular_ ? O_RDWR | O_CREAT : O_WRONLY)) {
  if (!is_regular_) return;
  if (flock(file_.number(), LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK)
      fail("{} is locked: another run is writing it. Wait for that one, or choose another --output.",
           file_.name());
    spdlog::warn("this file system cannot lock {}, so take care that only one run writes it", file_.name());
  }
  if (overwrite) cut_to_whole_lines();
}

bool ResultFile::resume(ItemReader& items, const Checks& checks, Tally& tally,
                        const std::function<bool(const Tally&)>& go_on) {
  if (!is_regular_) return true;
  while (const std::optional<Line> line = read_line()) {
    if (!items.await(go_on, tally)) return false;
    if (items.ended() && items.reached_limit()) return true;
    if (items.ended()) refuse(tally.kept + 1, "has no request in the input, which ends before it");
    verify(*line, *items.peek(), checks, tally);
    if (!line->whole) break;
    items.take();
    if (!go_on(tally)) return false;
  }
  buffer_ = {};
  return true;
}

std::optional<ResultFile::Line> ResultFile::read_line() {
  constexpr size_t block = 65536;
  size_t end = buffer_.find('\n', buffer_used_);
  while (end == std::string::npos) {
    buffer_.erase(0, std::exchange(buffer_used_, 0));
    const size_t had = buffer_.size();
    buffer_.resize(had + block);
    buffer_.resize(had + file_.read({buffer_.data() + had, block}));
    // Reading on through one endless line of some other file could take all memory.
    if (buffer_.size() == had || (buffer_[0] != '{' && buffer_[0] != '\0'))
      return buffer_.empty() ? std::nullopt : std::optional(Line{buffer_, false});
    end = buffer_.find('\n', had);
  }
  const size_t begin = std::exchange(buffer_used_, end + 1);
  return Line{std::string_view(buffer_).substr(begin, end - begin), true};
}

void ResultFile::verify(Line line, const Item& item, const Checks& checks, Tally& tally) {
  const std::string start = checks.line_start(item);
  if (!line.whole) {
    // After a power cut, some file systems leave zeros where the last bytes would have been.
    const std::string_view text = line.text.substr(0, line.text.find_last_not_of('\0') + 1);
    if (!text.starts_with(start) && !start.starts_with(text))
      refuse(tally.kept + 1, checks.difference(text, item));
    return cut_to_whole_lines();
  }
  if (!line.text.starts_with(start)) refuse(tally.kept + 1, checks.difference(line.text, item));
  if (line.text.ends_with('\r'))
    refuse(tally.kept + 1, "ends in CRLF, so another program has rewritten the file");
  if (!line.text.ends_with('}') || !Json::accept(line.text)) refuse(tally.kept + 1, "is damaged");
  whole_bytes_ += line.text.size() + 1;
  tally.done = ++tally.kept;
  if (line.text.substr(start.size()).starts_with(R"(,"error":)")) ++tally.failed;
  tally.fraction = item.fraction;
  tally.kept_fraction = item.fraction.value_or(0);
}

void ResultFile::refuse(uint64_t line, std::string_view why) const {
  fail(
      "cannot resume {}: its line {} {}.\nNothing was changed. Undo the difference, choose another --output, "
      "or start again with --overwrite.",
      file_.name(), line, why);
}

void ResultFile::append(std::string_view lines) {
  try {
    file_.write(lines);
  } catch (const Error& error) {
    if (!is_regular_) throw;
    // If this fails too, the next run drops the torn line.
    [[maybe_unused]] const int result = ftruncate(file_.number(), static_cast<off_t>(whole_bytes_));
    fail("{}\nThe lines so far are safe. Make room, and run the same command to go on.", error.what());
  }
  whole_bytes_ += lines.size();
}

void ResultFile::finish() {
  if (is_regular_ && fsync(file_.number()) != 0 && errno != EINVAL) fail_system("cannot write", file_.name());
  file_.close();
}

void ResultFile::cut_to_whole_lines() {
  if (ftruncate(file_.number(), static_cast<off_t>(whole_bytes_)) != 0)
    fail_system("cannot write", file_.name());
}

}  // namespace attn_run::batch
