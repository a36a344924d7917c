// A run reads its input for hours, and meanwhile a script may write the file anew. Sizes and times cannot
// tell that from appending, which is allowed. So the first reading keeps a hash of each MiB, and later ones
// give no byte of a span whose hash has changed.
#include "rows_file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"

namespace attn_run {
namespace {

constexpr size_t span_bytes = size_t{1} << 20;

auto stamp(const struct stat& status) {
  return std::tuple(status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                    status.st_ctim.tv_nsec);
}

}  // namespace

SteadyFile::SteadyFile(const std::filesystem::path& path)
    : path_(path), file_(path, O_RDONLY), buffer_(std::make_unique_for_overwrite<char[]>(span_bytes)) {
  if (fstat(file_.number(), &opened_) != 0) fail_system("cannot read", name());
  if (is_regular()) origin_ = static_cast<uint64_t>(std::max<off_t>(lseek(file_.number(), 0, SEEK_CUR), 0));
}

bool SteadyFile::readable(int milliseconds) const {
  pollfd request = {.fd = file_.number(), .events = POLLIN};
  return poll(&request, 1, milliseconds) > 0;
}

std::string_view SteadyFile::read() {
  if (!is_regular()) return {buffer_.get(), file_.read({buffer_.get(), span_bytes})};
  const size_t index = position_ / span_bytes;
  const std::string_view span = read_span(file_, index, buffer_.get());
  const uint64_t end = index * span_bytes + span.size();
  if (end > seen_) {
    // New bytes count as growth only if what leads up to them is still there.
    if (rewound_ && index > 0) check_spans(file_, index - 1, index);
    hashes_.resize(index + 1);
    hashes_[index] = hash_text(span);
    seen_ = end;
  }
  return span.substr(std::exchange(position_, end) % span_bytes);
}

void SteadyFile::rewind() {
  position_ = 0;
  rewound_ = true;
}

void SteadyFile::check_unchanged() const {
  struct stat now;
  if (!is_regular()) return;
  // Editors save by putting a new file in the old one's place.
  const bool is_named = path_ != "-" && stat(path_.c_str(), &now) == 0 && S_ISREG(now.st_mode);
  if (!is_named && fstat(file_.number(), &now) != 0) fail_system("cannot read", name());
  if (stamp(now) == stamp(opened_)) return;
  if (is_named) return check_spans(Descriptor(path_, O_RDONLY), 0, hashes_.size());
  check_spans(file_, 0, hashes_.size());
}

std::optional<uint64_t> SteadyFile::size() const {
  struct stat now;
  if (!is_regular() || fstat(file_.number(), &now) != 0) return std::nullopt;
  return std::max(static_cast<uint64_t>(now.st_size), origin_) - origin_;
}

// An Error unless it starts with as much of it as was seen before.
std::string_view SteadyFile::read_span(const Descriptor& file, size_t index, char* into) const {
  const uint64_t begin = index * span_bytes;
  size_t size = 0;
  while (size < span_bytes) {
    const ssize_t count =
        pread(file.number(), into + size, span_bytes - size, static_cast<off_t>(origin_ + begin + size));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_system("cannot read", name());
    if (count > 0) size += static_cast<size_t>(count);
  }
  const size_t known = std::min<uint64_t>(seen_ - begin, span_bytes);
  if (known > 0 && (size < known || hash_text({into, known}) != hashes_[index])) {
    fail(
        "{} has changed during the run: it was rewritten or cut short. Any results so far are for the file "
        "as it was.\nPut that file back to go on, or start again.",
        name());
  }
  return {into, size};
}

void SteadyFile::check_spans(const Descriptor& file, size_t first, size_t end) const {
  const auto scratch = std::make_unique_for_overwrite<char[]>(span_bytes);
  for (size_t index = first; index < end; ++index) read_span(file, index, scratch.get());
}

}  // namespace attn_run
