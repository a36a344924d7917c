#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace attn_run::hub {

// One repository's part of the cache that Python's huggingface_hub uses too. It trusts the names given.
//
//   models--org--name/blobs/ETAG               a file's content
//                     snapshots/COMMIT/FILE    a link to a blob
//                     refs/REVISION            a commit
//                     .no_exist/COMMIT/FILE    empty: that commit has no such file
class Cache {
 public:
  Cache(const std::filesystem::path& root, std::string_view repo);

  // Empty if the revision is unknown.
  std::string commit_of(const std::string& revision) const;
  void record_commit(const std::string& revision, const std::string& commit) const;

  std::filesystem::path path_of(const std::string& commit, std::string_view file) const;

  bool is_absent(const std::string& commit, std::string_view file) const;
  void record_absent(const std::string& commit, std::string_view file) const;

  // Puts a file in its snapshot. If its blob is missing, `complete` is called under the blob's lock, to
  // finish a file that may hold the start of an earlier download.
  void add(const std::string& commit, std::string_view file, const std::string& etag,
           const std::function<void(const std::filesystem::path& partial)>& complete) const;

 private:
  std::filesystem::path marker_of(const std::string& commit, std::string_view file) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Follows links. Anything that cannot be seen is not there.
bool is_file(const std::filesystem::path& path);

}  // namespace attn_run::hub
