#include "result_file.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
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

struct stat status_of(const Descriptor& file) {
  struct stat status {};
  if (fstat(file.number(), &status) != 0) fail_system("cannot read", file.name());
  return status;
}

void read_at(const Descriptor& file, uint64_t offset, std::span<char> bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        pread(file.number(), &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) fail("another program has cut {} short during this run", file.name());
    if (count < 0 && errno != EINTR) fail_system("cannot read", file.name());
    if (count > 0) done += static_cast<size_t>(count);
  }
}

void cut(const Descriptor& file, uint64_t size) {
  if (ftruncate(file.number(), static_cast<off_t>(size)) != 0) fail_system("cannot write", file.name());
}

void sync_to_disk(const Descriptor& file) {
  if (fsync(file.number()) != 0 && errno != EINVAL) fail_system("cannot write", file.name());
}

[[noreturn]] void fail_locked(const Descriptor& file) {
  fail("{} is locked: another run is writing it. Wait for that one, or choose another `output`.",
       file.name());
}

[[noreturn]] void fail_without_loss(const Error& error) {
  fail("{}\nThe lines so far are safe. Make room, and run the same command to go on.", error.what());
}

}  // namespace

ResultFile::ResultFile(const fs::path& path, bool overwrite)
    : is_regular_(prepare_regular(path)),
      original_(std::make_shared<Descriptor>(path, O_APPEND | (is_regular_ ? O_RDWR | O_CREAT : O_WRONLY))),
      file_(original_) {
  if (!is_regular_) return;
  lock(*file_);
  target_ = fs::canonical(path);
  // Between the opening and the lock, another run may have put its draft in this file's place.
  struct stat named {};
  if (stat(target_.c_str(), &named) != 0 || named.st_ino != status_of(*file_).st_ino) fail_locked(*file_);
  // The name is always the same, so that this removes the draft of a run that was killed.
  draft_path_ =
      target_.parent_path() / fmt::format(".attn-run-{:016x}.part", hash_text(target_.filename().string()));
  unlink(draft_path_.c_str());
  if (overwrite) cut(*file_, 0);
  old_size_ = size_ = static_cast<uint64_t>(status_of(*file_).st_size);
}

ResultFile::~ResultFile() {
  if (draft_) unlink(draft_path_.c_str());
}

void ResultFile::lock(const Descriptor& file) const {
  if (flock(file.number(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) fail_locked(file);
  if (&file == original_.get())
    spdlog::warn("this file system cannot lock {}, so take care that only one run writes it", name());
}

void ResultFile::read_old(uint64_t offset, std::span<char> bytes) const {
  read_at(*original_, offset, bytes);
}

void ResultFile::keep(std::string_view line) {
  if (draft_) return replace(line.size(), line);
  reached_ += line.size();
}

void ResultFile::replace(uint64_t bytes, std::string_view line) {
  if (reached_ == size_ && !draft_) return append(line);
  try {
    if (!draft_) start_draft();
    write_draft(line);
    reached_ += bytes;
    if (reached_ == size_ || (!all_or_none_ && Clock::now() >= commit_due_)) commit_draft();
  } catch (const Error& error) {
    fail_without_loss(error);
  }
}

void ResultFile::drop_torn(uint64_t bytes) {
  size_ -= bytes;
  cut(*file_, size_);
}

void ResultFile::clear() {
  drop_torn(size_);
  old_size_ = 0;
}

void ResultFile::append(std::string_view line) {
  try {
    file_->write(line);
  } catch (const Error& error) {
    if (!is_regular_) throw;
    // If this fails too, the next run drops the torn line.
    [[maybe_unused]] const int result = ftruncate(file_->number(), static_cast<off_t>(size_));
    fail_without_loss(error);
  }
  reached_ = size_ += line.size();
}

void ResultFile::start_draft() {
  draft_ = std::make_shared<Descriptor>(draft_path_, O_APPEND | O_RDWR | O_CREAT | O_EXCL);
  lock(*draft_);
  // A private file must stay so. A file system that has no permissions refuses this.
  fchmod(draft_->number(), status_of(*file_).st_mode & 0777);
  draft_size_ = 0;
  copy_to_draft(0, reached_);
  // A kill loses the work since the last commit, but each commit copies the whole file.
  constexpr uint64_t bytes_per_second = 10'000'000;
  commit_due_ = Clock::now() + std::chrono::seconds(10 + size_ / bytes_per_second);
}

void ResultFile::write_draft(std::string_view line) {
  draft_->write(line);
  draft_size_ += line.size();
}

void ResultFile::copy_to_draft(uint64_t begin, uint64_t end) {
  std::string block;
  for (; begin < end; begin += block.size()) {
    block.resize(std::min<uint64_t>(end - begin, 1 << 20));
    read_at(*file_, begin, block);
    write_draft(block);
  }
}

void ResultFile::commit_draft() {
  const uint64_t reached = draft_size_;
  copy_to_draft(reached_, size_);
  sync_to_disk(*draft_);
  if (rename(draft_path_.c_str(), target_.c_str()) != 0) fail_system("cannot write", name());
  file_ = std::exchange(draft_, nullptr);
  size_ = draft_size_;
  reached_ = reached;
}

void ResultFile::finish() {
  if (draft_ && (!all_or_none_ || reached_ == size_)) commit_draft();
  if (is_regular_) sync_to_disk(*file_);
  file_->close();
}

}  // namespace attn_run::batch
