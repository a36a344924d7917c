#include "blob.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <random>
#include <vector>

#include "attn_run/base/error.h"
#include "attn_run/base/output_file.h"
#include "cache.h"

namespace attn_run::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view partial_mark = ".attn-run-";

// Ours, and the one that older clients share. Those of today's huggingface_hub may have holes.
std::vector<fs::path> partial_files(const fs::path& blob) {
  std::vector<fs::path> found;
  const std::string start = blob.string().append(partial_mark);
  std::error_code unseen;
  for (const fs::path& path : fs::directory_iterator(blob.parent_path(), unseen)) {
    if (path.string().starts_with(start) || path == blob.string() + ".incomplete") found.push_back(path);
  }
  return found;
}

// Starts `own` with the longest partial file. One that grew of late may still be in use, so it is copied.
// Whatever fails here costs only a longer download.
void take_up_partial(const fs::path& blob, const fs::path& own) {
  std::error_code error;
  fs::path longest;
  uintmax_t longest_size = 0;
  for (const fs::path& path : partial_files(blob)) {
    const uintmax_t size = fs::file_size(path, error);
    if (error || size <= longest_size) continue;
    longest = path;
    longest_size = size;
  }
  if (longest.empty()) return;
  const auto written = fs::last_write_time(longest, error);
  if (error) return;
  if (written < fs::file_time_type::clock::now() - std::chrono::hours(1)) {
    fs::rename(longest, own, error);
  } else {
    fs::copy_file(longest, own, error);
  }
  fs::last_write_time(own, fs::file_time_type::clock::now(), error);
}

// Another process may already have its own copy open, so that is not replaced.
void publish(const fs::path& partial, const fs::path& target) {
  if (renameat2(AT_FDCWD, partial.c_str(), AT_FDCWD, target.c_str(), RENAME_NOREPLACE) == 0) return;
  if (!is_file(target) && rename(partial.c_str(), target.c_str()) != 0) fail_system("cannot write", target);
}

}  // namespace

BlobLock::BlobLock(const fs::path& path, std::string_view file) {
  try {
    make_parent_folders(path);
    file_.emplace(path, O_RDWR | O_CREAT);
  } catch (const Error& error) {
    spdlog::debug("{}", error.what());
    return;
  }
  fchmod(file_->number(), 0664);  // whatever the umask, so that a group can share the cache
  if (flock(file_->number(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  spdlog::info("waiting for another process to download {}", file);
  while (flock(file_->number(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

void make_blob(const fs::path& blob, const Completer& complete) {
  const fs::path own =
      fmt::format("{}{}{:08x}.incomplete", blob.string(), partial_mark, std::random_device()());
  take_up_partial(blob, own);
  try {
    complete(own);
    publish(own, blob);
  } catch (const std::exception&) {
    // Whoever finishes first removes all partial files, this one too.
    if (!is_file(blob)) throw;
  }
  std::error_code gone;
  for (const fs::path& path : partial_files(blob)) fs::remove(path, gone);
}

}  // namespace attn_run::hub
