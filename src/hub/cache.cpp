#include "cache.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/memory.h"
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

// False if the file system has no symbolic links, as exFAT and many Windows shares have none.
bool link_to(const fs::path& blob, const fs::path& link) {
  const fs::path target = blob.lexically_relative(link.parent_path());
  if (symlink(target.c_str(), link.c_str()) == 0) return true;
  if (errno != EEXIST) return false;
  if (is_file(link)) return true;
  unlink(link.c_str());  // it leads to a blob that was deleted
  return symlink(target.c_str(), link.c_str()) == 0 || errno == EEXIST;
}

}  // namespace

bool is_file(const fs::path& path) {
  std::error_code unseen;
  return fs::is_regular_file(path, unseen);
}

Cache::Cache(const HubSettings& settings, std::string_view repo) : uses_links_(settings.uses_links) {
  const size_t slash = repo.find('/');
  const std::string name = fmt::format("models--{}--{}", repo.substr(0, slash), repo.substr(slash + 1));
  folder_ = settings.cache / name;
  locks_ = settings.cache / ".locks" / name;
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

std::optional<Listing> Cache::listing_of(const std::string& commit) const {
  // In a shared cache, huggingface_hub leaves it readable by its owner alone.
  const fs::path path = folder_ / "trees" / (commit + ".json");
  return access(path.c_str(), R_OK) == 0 ? Listing::from_cache(read_bytes(path)) : std::nullopt;
}

void Cache::record_listing(const std::string& commit, const Listing& listing) const {
  write_note(folder_ / "trees" / (commit + ".json"), listing.for_cache());
}

void Cache::add(const std::string& commit, std::string_view file, const std::string& etag,
                const Completer& complete) const {
  const fs::path blob = folder_ / "blobs" / etag;
  const fs::path path = path_of(commit, file);
  make_parent_folders(blob);
  // Backup programs skip a folder that has this tag.
  if (const fs::path tag = folder_.parent_path() / "CACHEDIR.TAG"; !is_file(tag))
    write_note(tag, "Signature: 8a477f597d28d172789f06886806bc55\n");
  const BlobLock lock(locks_ / (etag + ".lock"), file);
  try {
    if (!is_file(path)) place(blob, path, complete);
  } catch (const std::exception&) {
    // With neither locks nor links, another process may just have moved the blob to its place.
    if (!is_file(path)) throw;
  }
  unlink(marker_of(commit, file).c_str());
}

void Cache::place(const fs::path& blob, const fs::path& path, const Completer& complete) const {
  const bool is_new = !is_file(blob);
  if (is_new) make_blob(blob, complete);
  make_parent_folders(path);
  if (uses_links_ && link_to(blob, path)) return;
  // Other snapshots may link to a blob that was there before.
  if (is_new && rename(blob.c_str(), path.c_str()) == 0) return;
  OutputFile copy(path);
  copy.write(MappedFile(blob).bytes());
  copy.commit();
}

}  // namespace attn_run::hub
