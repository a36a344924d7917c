#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "attn_run/hub/hub.h"
#include "http.h"
#include "listing.h"

namespace attn_run::hub {

// What the Hub says of a file. `commit` and `etag` have been checked to be safe as file names.
struct RemoteFile {
  std::string name;
  bool exists = false;
  bool is_certain = true;  // a mirror's bare 404 may mean only that it lacks the file today
  std::string commit;      // for a file that does not exist, some mirrors leave it empty
  std::string etag;
  std::optional<uint64_t> size;
};

// The Hub's protocol, for one repository: redirects, retries, and refusals put into words.
class Client {
 public:
  Client(std::string repo, HubSettings settings);

  RemoteFile look_up(const std::string& revision, const std::string& file);

  // Nothing if the server offers no whole listing, as many mirrors do not.
  std::optional<Listing> list(const std::string& commit);

  // Adds to `partial` until it is the whole file. After a failure it keeps what has arrived.
  void download(const RemoteFile& file, const std::filesystem::path& partial, const Progress& progress);

 private:
  std::string url_of(const std::string& revision, const std::string& file) const;
  Reply head(const std::string& url);
  bool knows_revision(const std::string& revision);
  std::string token_advice() const;
  Reply follow(Request request);
  bool wait_to_retry(const Reply& reply, unsigned failures);
  std::string cause_of(const Reply& reply) const;
  [[noreturn]] void explain(const Reply& reply, const std::string& revision, const std::string& file) const;

  std::string repo_;
  HubSettings settings_;
  HttpClient http_;
  std::string origin_;
  bool reached_ = false;              // whether any connection has been made
  std::optional<Reply> unreachable_;  // the first attempt, if it failed: each more could take a whole timeout
  bool knows_revision_ = false;       // whether the server has shown that it has the revision
};

}  // namespace attn_run::hub
