#pragma once

#include <chrono>
#include <filesystem>
#include <memory>

#include "attn_run/base/descriptor.h"

namespace attn_run::batch {

// Where result lines go. A regular file is locked, and at every moment holds whole lines, or one torn last.
//
// A run goes through the lines that the file already has, in order, and keeps or replaces each. From the
// first that it replaces, it writes a draft beside the file. The draft, completed with the old lines that the
// run has not reached, then takes the file's place in one rename.
class ResultFile {
 public:
  ResultFile(const std::filesystem::path& path, bool overwrite);
  ResultFile(const ResultFile&) = delete;
  ResultFile& operator=(const ResultFile&) = delete;
  ~ResultFile();

  const std::string& name() const { return original_->name(); }

  // Of the file as it was when it was opened, which is `old_size()` bytes long.
  void read_old(uint64_t offset, std::span<char> bytes) const;
  uint64_t old_size() const { return old_size_; }
  bool was_rewritten() const { return file_ != original_; }

  // `line` is the next of the old ones.
  void keep(std::string_view line);
  // Puts `line` in the place of the next `bytes` of the old ones.
  void replace(uint64_t bytes, std::string_view line);
  // The old bytes end with so many of a torn line.
  void drop_torn(uint64_t bytes);
  // Drops all the old bytes, before any is kept or replaced.
  void clear();
  // From now on, new lines and old ones must not stand in one file. A run that stops early changes nothing.
  void replace_all_or_none() { all_or_none_ = true; }
  void finish();

 private:
  using Clock = std::chrono::steady_clock;

  void lock(const Descriptor& file) const;
  void append(std::string_view line);
  void start_draft();
  void write_draft(std::string_view line);
  void copy_to_draft(uint64_t begin, uint64_t end);
  void commit_draft();

  bool is_regular_;
  std::shared_ptr<Descriptor> original_;
  std::shared_ptr<Descriptor> file_;  // that has the name now
  std::filesystem::path target_;      // with links followed
  uint64_t old_size_ = 0;
  uint64_t size_ = 0;
  uint64_t reached_ = 0;  // in `file_`: the lines before it are dealt with

  std::filesystem::path draft_path_;
  std::shared_ptr<Descriptor> draft_;
  uint64_t draft_size_ = 0;
  Clock::time_point commit_due_;
  bool all_or_none_ = false;
};

}  // namespace attn_run::batch
