#pragma once

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/hub/hub.h"
#include "mock_server.h"
#include "support/files.h"

namespace attn_run::test {

// The hashes are those of `git hash-object` and `sha256sum`.
inline const std::string config = "{}\n";
inline const std::string config_etag = "0967ef424bce6791893e9a57bb952f80fd536e93";
inline const std::string weights = std::string(40000, 'a') + std::string(60000, 'b');
inline const std::string weights_etag = "18905b2ca45391d9b754c0e5d3b3904bc0eb944a6e8e9f4ee1e7090f04919317";
inline const std::string first_commit(40, '1');

// The repository org/name on a mock Hub, whose replies `alter` may change, and an empty cache.
struct MockHub {
  std::string commit = first_commit;
  std::function<void(const MockRequest&, MockReply&)> alter;
  std::vector<long> pauses;
  TempFolder cache;
  std::filesystem::path folder = cache / "models--org--name";
  MockServer server{[this](const MockRequest& request) {
    MockReply reply = serve(request);
    if (alter) alter(request, reply);
    return reply;
  }};
  HubSettings settings{
      .endpoint = server.url(),
      .cache = cache.path(),
      .token = "hf_secret",
      .wait_to_retry = [this](std::chrono::seconds pause) { pauses.push_back(pause.count()); }};

  MockReply serve(const MockRequest& request) const {
    MockReply reply{200, {{"X-Repo-Commit", commit}}};
    if (request.target.find("/config.json") != std::string::npos) {
      reply.headers["ETag"] = "W/\"" + config_etag + "\"";
      reply.body = config;
    } else if (request.target.find("/weights") != std::string::npos) {
      reply.headers["ETag"] = "\"" + weights_etag + "\"";
      reply.body = weights;
    } else {
      reply.status = 404;
      reply.headers["X-Error-Code"] = "EntryNotFound";
    }
    if (!request.range.empty()) {
      const size_t first = std::stoul(request.range.substr(6));
      const size_t size = reply.body.size();
      reply.status = 206;
      reply.headers["Content-Range"] = fmt::format("bytes {}-{}/{}", first, size - 1, size);
      reply.body.erase(0, first);
    }
    return reply;
  }

  void always(const MockReply& fixed) {
    alter = [fixed](const MockRequest&, MockReply& reply) { reply = fixed; };
  }

  HubRepo open(std::string_view id = "org/name", bool refresh = false,
               Progress progress = no_progress) const {
    return HubRepo(parse_hub_id(id).value(), refresh, std::move(progress), settings);
  }

  std::string content_of(std::string_view file) const { return read_bytes(open().fetch(file).value()); }

  // The Range header of each download since the last call.
  std::vector<std::string> take_downloads() {
    std::vector<std::string> ranges;
    for (const MockRequest& request : server.take_requests()) {
      if (request.method == "GET" && !request.target.starts_with("/api/models"))
        ranges.push_back(request.range);
    }
    return ranges;
  }
};

using Texts = std::vector<std::string>;

}  // namespace attn_run::test
