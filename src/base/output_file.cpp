#include "attn_run/base/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <random>
#include <set>

#include "attn_run/base/error.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

bool is_stream(const fs::path& path) {
  std::error_code missing;
  return path == "-" || (fs::exists(path, missing) && !fs::is_regular_file(path, missing));
}

// Where `path` leads once links are followed, whether or not it exists.
fs::path resolved(fs::path path) {
  std::error_code error;
  // weakly_canonical stops at a link whose target is missing.
  for (int links = 0; links < 40 && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : target;
}

constexpr std::string_view draft_prefix = ".attn-run-";

fs::path draft_name(const fs::path& target) {
  return target.parent_path() /
         fmt::format("{}{}-{:08x}.part", draft_prefix, getpid(), std::random_device()());
}

// Equal for two names of one file, whether or not it exists.
std::string identity(const fs::path& path) {
  struct stat status {};
  const fs::path file = resolved(path);
  if (stat(file.c_str(), &status) != 0) return file;
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

}  // namespace

bool is_written_directly(const fs::path& path) {
  // A file that the shell opened may be a log that others add to, so it must not be replaced.
  return is_stream(path) || path == "/dev/stdout" || path == "/dev/stderr" || path.parent_path() == "/dev/fd";
}

OutputFile::OutputFile(const fs::path& path) {
  if (is_written_directly(path)) {
    file_.emplace(path, O_WRONLY | O_APPEND);
    return;
  }
  if (!path.has_filename()) fail("cannot write '{}': it needs a file name", path.string());
  make_parent_folders(path);
  target_ = resolved(path);
  try {
    // A draft with no name leaves nothing behind, however the process ends.
    if (fs::exists("/proc/self/fd")) file_.emplace(target_.parent_path(), O_WRONLY | O_TMPFILE, path);
  } catch (const Error&) {
    // Not every file system has such files; a named draft reports any other cause.
  }
  if (!file_) {
    draft_ = draft_name(target_);
    file_.emplace(draft_, O_WRONLY | O_CREAT | O_EXCL, path);
  }
}

OutputFile::~OutputFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::write(std::string_view text) {
  sink_ ? sink_(text) : file_->write(text);
  size_ += text.size();
}

void OutputFile::commit() {
  if (target_.empty()) return file_->close();
  if (draft_.empty()) {
    draft_ = draft_name(target_);
    const std::string self = fmt::format("/proc/self/fd/{}", file_->number());
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_system("cannot write", file_->name());
    }
  }
  file_->close();
  // Replacing a private file must not publish it.
  std::error_code missing;
  if (const auto old = fs::status(target_, missing); !missing)
    fs::permissions(draft_, old.permissions(), missing);
  if (rename(draft_.c_str(), target_.c_str()) != 0) fail_system("cannot write", file_->name());
  draft_.clear();
}

void remove_abandoned_drafts(const fs::path& folder) {
  const auto an_hour_ago = fs::file_time_type::clock::now() - std::chrono::hours(1);
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, ignored)) {
    const bool is_draft =
        file.path().filename().string().starts_with(draft_prefix) && file.path().extension() == ".part";
    if (is_draft && file.last_write_time(ignored) < an_hour_ago) fs::remove(file, ignored);
  }
}

void make_parent_folders(const fs::path& path) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) fail("cannot make the folder {}: {}", path.parent_path().string(), error.message());
}

void check_outputs(std::span<const fs::path> outputs, std::span<const fs::path> inputs) {
  std::set<std::string> read;
  for (const fs::path& input : inputs) read.insert(identity(input == "-" ? "/dev/stdin" : input));
  std::set<std::string> written;
  for (const fs::path& output : outputs) {
    const std::string file = is_stream(output) ? output.string() : identity(output);
    if (!written.insert(file).second)
      fail_usage("{} is named as an output twice; give each output its own file", output.string());
    if (read.contains(file))
      fail_usage("the output {} is also an input of this command; choose another name", output.string());
  }
}

}  // namespace attn_run
