#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/hub/settings.h"

namespace attn_run::hub {

struct Reply {
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // by lower-case name
  std::string redirect;                                     // an absolute URL
  std::string failure;                                      // why the exchange did not finish
  bool connected = false;

  // Empty if there is none.
  std::string_view header(std::string_view name) const;
  bool succeeded() const { return status == 200 || status == 206; }
};

// Gets the body of a successful reply, piece by piece.
using Receiver = std::function<void(const Reply& reply, std::string_view piece)>;

struct Request {
  std::string url;
  std::vector<std::string> headers;
  std::chrono::seconds timeout;
  Receiver receive;  // with one the request is a GET, else a HEAD
};

// Single exchanges over reused connections. It follows no redirect and repeats nothing.
class HttpClient {
 public:
  explicit HttpClient(const HubSettings& settings);
  ~HttpClient();

  Reply send(const Request& request);

  // "scheme://host[:port]", without the scheme's usual port. Empty unless `url` is HTTP or HTTPS.
  std::string origin(const std::string& url) const;

 private:
  struct Curl;
  std::unique_ptr<Curl> curl_;
};

}  // namespace attn_run::hub
