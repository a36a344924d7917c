// Makes one file of the cache, while other processes may be making the same.
//
// A lock lets the others wait for one download. But on Lustre and some NFS mounts, flock fails or excludes
// nobody, so nothing may depend on it: each process fills a partial file of its own, and the first to finish
// gives it the blob's name.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>

#include "attn_run/base/descriptor.h"

namespace attn_run::hub {

// Finishes a file that may hold the start of an earlier download.
using Completer = std::function<void(const std::filesystem::path& partial)>;

// Held, where the file system can do that, until it is destroyed or the process ends.
class BlobLock {
 public:
  // `file` is the name that the user knows.
  BlobLock(const std::filesystem::path& path, std::string_view file);

 private:
  std::optional<Descriptor> file_;
};

void make_blob(const std::filesystem::path& blob, const Completer& complete);

}  // namespace attn_run::hub
