#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/tensor.h"

namespace attn_run {

// An output that appears whole or not at all: it is written beside its target and renamed by commit().
// Missing folders are made. Pipes, devices and "-" (stdout) are written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  // No file: `sink` gets all that is written, and there is nothing to commit.
  explicit OutputFile(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // Not buffered: each call is a system call.
  void write(std::string_view text);
  void write(Bytes bytes) { write({reinterpret_cast<const char*>(bytes.data()), bytes.size()}); }
  void commit();

  uint64_t size() const { return size_; }

 private:
  std::function<void(std::string_view)> sink_;
  std::filesystem::path target_;  // empty if written directly
  std::optional<Descriptor> file_;
  std::filesystem::path draft_;  // the draft's name, while it has one
  uint64_t size_ = 0;
};

// Whether it is stdout, a pipe, a device or a file that the shell opened.
bool is_written_directly(const std::filesystem::path& path);

// Where a file system has no nameless files, a process that is killed while it writes leaves its draft.
// Deletes those in `folder` that have not been written to for an hour.
void remove_abandoned_drafts(const std::filesystem::path& folder);

// Makes the folders that lead to `path`.
void make_parent_folders(const std::filesystem::path& path);

// A usage error if an output is the same file as an input or another output, by any name or link.
void check_outputs(std::span<const std::filesystem::path> outputs,
                   std::span<const std::filesystem::path> inputs);

}  // namespace attn_run
