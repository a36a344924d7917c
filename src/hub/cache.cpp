#include "cache.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/output_file.h"
#include "text.h"

namespace attn_run::hub {
namespace {

namespace fs = std::filesystem;

// A note only saves a later request, so a cache that is read-only can do without it.
void write_note(const fs::path& path, std::string_view text) {
  try {
    OutputFile note(path);
    note.write(text);
    note.commit();
  } catch (const Error& error) {
    spdlog::debug("{}", error.what());
  }
}

// The lock lasts until the descriptor is closed, however the process ends.
void lock(const Descriptor& lock_file, std::string_view file) {
  if (flock(lock_file.number(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) spdlog::info("waiting for another process to download {}", file);
  while (flock(lock_file.number(), LOCK_EX) != 0) {
    if (errno != EINTR) fail_system("cannot lock", lock_file.name());
  }
}

}  // namespace

bool is_file(const fs::path& path) {
  std::error_code unseen;
  return fs::is_regular_file(path, unseen);
}

Cache::Cache(const fs::path& root, std::string_view repo) {
  const size_t slash = repo.find('/');
  const std::string name = fmt::format("models--{}--{}", repo.substr(0, slash), repo.substr(slash + 1));
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::string Cache::commit_of(const std::string& revision) const {
  const fs::path ref = folder_ / "refs" / revision;
  const std::string commit(is_file(ref) ? trimmed(read_bytes(ref)) : "");
  return is_commit(commit) ? commit : "";
}

void Cache::record_commit(const std::string& revision, const std::string& commit) const {
  // With no newline: Python does not trim what it reads.
  if (commit_of(revision) != commit) write_note(folder_ / "refs" / revision, commit);
}

fs::path Cache::path_of(const std::string& commit, std::string_view file) const {
  return folder_ / "snapshots" / commit / file;
}

fs::path Cache::marker_of(const std::string& commit, std::string_view file) const {
  return folder_ / ".no_exist" / commit / file;
}

bool Cache::is_absent(const std::string& commit, std::string_view file) const {
  return is_file(marker_of(commit, file));
}

void Cache::record_absent(const std::string& commit, std::string_view file) const {
  write_note(marker_of(commit, file), "");
}

void Cache::add(const std::string& commit, std::string_view file, const std::string& etag,
                const std::function<void(const fs::path&)>& complete) const {
  const fs::path blob = folder_ / "blobs" / etag;
  const fs::path link = path_of(commit, file);
  const fs::path lock_path = locks_ / (etag + ".lock");
  make_parent_folders(blob);
  make_parent_folders(lock_path);
  const Descriptor lock_file(lock_path, O_RDWR | O_CREAT);
  lock(lock_file, file);

  if (!is_file(blob)) {
    const fs::path partial = blob.string() + ".incomplete";
    complete(partial);
    if (rename(partial.c_str(), blob.c_str()) != 0) fail_system("cannot write", blob);
  }
  unlink(marker_of(commit, file).c_str());
  if (is_file(link)) return;
  make_parent_folders(link);
  unlink(link.c_str());  // one whose blob was deleted
  const fs::path target = blob.lexically_relative(link.parent_path());
  if (symlink(target.c_str(), link.c_str()) != 0 && errno != EEXIST) fail_system("cannot link", link);
}

}  // namespace attn_run::hub
