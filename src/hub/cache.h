#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "attn_run/hub/settings.h"
#include "blob.h"
#include "listing.h"

namespace attn_run::hub {

// One repository's part of the cache that Python's huggingface_hub uses too. It trusts the names given.
//
//   models--org--name/blobs/ETAG               a file's content
//                     snapshots/COMMIT/FILE    a link to a blob
//                     refs/REVISION            a commit
//                     .no_exist/COMMIT/FILE    empty: that commit has no such file
//                     trees/COMMIT.json        a list of all its files
class Cache {
 public:
  Cache(const HubSettings& settings, std::string_view repo);

  // Empty if the revision is unknown.
  std::string commit_of(const std::string& revision) const;
  void record_commit(const std::string& revision, const std::string& commit) const;

  std::filesystem::path path_of(const std::string& commit, std::string_view file) const;

  bool is_absent(const std::string& commit, std::string_view file) const;
  void record_absent(const std::string& commit, std::string_view file) const;

  std::optional<Listing> listing_of(const std::string& commit) const;
  void record_listing(const std::string& commit, const Listing& listing) const;

  // Puts a file in its snapshot. `complete` is called if its blob is missing.
  void add(const std::string& commit, std::string_view file, const std::string& etag,
           const Completer& complete) const;

 private:
  void place(const std::filesystem::path& blob, const std::filesystem::path& path,
             const Completer& complete) const;
  std::filesystem::path marker_of(const std::string& commit, std::string_view file) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
  bool uses_links_;
};

// Follows links. Anything that cannot be seen is not there.
bool is_file(const std::filesystem::path& path);

}  // namespace attn_run::hub
