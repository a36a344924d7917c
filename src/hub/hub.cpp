#include "attn_run/hub/hub.h"

#include <map>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "cache.h"
#include "client.h"
#include "etag.h"
#include "text.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;
using namespace hub;

bool is_valid(const HubId& id) {
  const std::string_view repo = id.repo;
  const size_t slash = repo.find('/');
  // The cache writes the slash as "--", so a name with those could pass for another repository's.
  return slash != std::string_view::npos && is_plain_name(repo.substr(0, slash)) &&
         is_plain_name(repo.substr(slash + 1)) && repo.find("--") == std::string_view::npos &&
         is_inner_path(id.revision) && (id.file.empty() || is_inner_path(id.file));
}

}  // namespace

std::optional<HubId> parse_hub_id(std::string_view text) {
  HubId id;
  if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
    id.file = text.substr(colon + 1);
    text = text.substr(0, colon);
    if (id.file.empty()) return std::nullopt;
  }
  const size_t at = text.find('@');
  if (at != std::string_view::npos) id.revision = text.substr(at + 1);
  id.repo = text.substr(0, at);
  return is_valid(id) ? std::optional(id) : std::nullopt;
}

struct HubRepo::State {
  State(HubId hub_id, bool wants_newest, Progress report, HubSettings hub_settings)
      : id(std::move(hub_id)),
        refresh(wants_newest),
        progress(std::move(report)),
        settings(std::move(hub_settings)) {
    if (is_commit(id.revision)) {
      commit = id.revision;
    } else if (!refresh) {
      commit = cache.commit_of(id.revision);
    }
  }

  HubId id;
  bool refresh;
  Progress progress;
  HubSettings settings;
  Cache cache{settings, id.repo};
  std::string commit;           // every file comes from this one; empty until it is known
  bool learned_commit = false;  // from the server, in this run
  std::optional<Client> client;
  std::map<std::string, RemoteFile, std::less<>> answers;
  std::optional<Listing> listing;
  bool read_listing = false;
  bool asked_for_listing = false;

  // Whether the commit has the file, if that is known without a request.
  std::optional<bool> recall(std::string_view file) {
    if (commit.empty()) return std::nullopt;
    if (!refresh && !std::exchange(read_listing, true)) listing = cache.listing_of(commit);
    if (listing) return listing->has(file);
    return !refresh && cache.is_absent(commit, file) ? std::optional(false) : std::nullopt;
  }

  void ask_for_listing() {
    if (commit.empty() || settings.offline || std::exchange(asked_for_listing, true)) return;
    listing = connection().list(commit);
    if (listing) cache.record_listing(commit, *listing);
  }

  Client& connection() { return client ? *client : client.emplace(id.repo, settings); }

  const RemoteFile& look_up(std::string_view file) {
    if (const auto known = answers.find(file); known != answers.end()) return known->second;
    if (settings.offline) {
      fail("{} of {} is not in the cache at {}, and HF_HUB_OFFLINE is set.\nUnset it to download the model.",
           file, id.repo, settings.cache.string());
    }
    const RemoteFile remote = connection().look_up(commit.empty() ? id.revision : commit, std::string(file));
    learned_commit = learned_commit || commit != remote.commit;
    commit = remote.commit;
    answers.emplace(file, remote);
    if (!remote.exists && remote.is_certain && !commit.empty()) cache.record_absent(commit, file);
    return answers.find(file)->second;
  }

  void download(const RemoteFile& remote, const fs::path& partial) {
    // What an earlier run left may be the cause of a mismatch, so that gets a second try.
    for (int tries = is_file(partial) ? 2 : 1; tries > 0; --tries) {
      client->download(remote, partial, progress && settings.shows_progress ? progress : no_progress);
      if (matches_etag(partial, remote.etag)) return;
      fs::remove(partial);
    }
    fail(
        "{} of {} arrived damaged: its hash is not {}.\nTry again; if it stays so, check HF_ENDPOINT and any "
        "proxy.",
        remote.name, id.repo, remote.etag);
  }
};

HubRepo::HubRepo(HubId id, bool refresh, Progress progress, HubSettings settings) {
  if (!is_valid(id))
    fail_usage("'{}' is not a Hub id of the form org/name[@revision][:file]", printable(id.repo));
  if (refresh && settings.offline) fail_usage("`refresh` needs the network, but HF_HUB_OFFLINE is set");
  state_ = std::make_unique<State>(std::move(id), refresh, std::move(progress), std::move(settings));
}

HubRepo::HubRepo(HubRepo&&) noexcept = default;
HubRepo& HubRepo::operator=(HubRepo&&) noexcept = default;
HubRepo::~HubRepo() = default;

std::optional<fs::path> HubRepo::cached(std::string_view file) const {
  // The name may come from the repository's own index of shards.
  if (!is_inner_path(file)) {
    fail("{} names the file '{}', which is not a path inside it", state_->id.repo, printable(file));
  }
  if (state_->commit.empty()) return std::nullopt;
  const fs::path path = state_->cache.path_of(state_->commit, file);
  return is_file(path) ? std::optional(path) : std::nullopt;
}

bool HubRepo::has(std::string_view file) {
  if (cached(file)) return true;
  State& state = *state_;
  if (!state.recall(file).has_value()) state.ask_for_listing();
  if (const auto known = state.recall(file)) return *known;
  return state.look_up(file).exists;
}

std::optional<fs::path> HubRepo::fetch(std::string_view file) {
  State& state = *state_;
  if (!cached(file) && (state.recall(file) == false || !state.look_up(file).exists)) return std::nullopt;
  // The first answer names the commit, whose snapshot may already have the file.
  if (!cached(file)) {
    const RemoteFile& remote = state.look_up(file);
    state.cache.add(state.commit, file, remote.etag,
                    [&](const fs::path& partial) { state.download(remote, partial); });
  }
  if (state.learned_commit) state.cache.record_commit(state.id.revision, state.commit);
  return cached(file);
}

}  // namespace attn_run
