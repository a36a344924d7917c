#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "support/environment.h"

namespace attn_run::test {

struct MockRequest {
  std::string method;
  std::string target;  // path and query
  std::string authorization;
  std::string range;
};

struct MockReply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  size_t hang_up_after = std::string::npos;  // bytes of the body
};

// An HTTP server on a free loopback port. It answers one request per connection.
class MockServer {
 public:
  using Handler = std::function<MockReply(const MockRequest&)>;

  explicit MockServer(Handler handler);
  ~MockServer();

  std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }

  // The requests since the last call.
  std::vector<MockRequest> take_requests();

 private:
  void answer(int connection);

  Environment environment_;
  Handler handler_;
  int listener_;
  int port_;
  std::mutex mutex_;
  std::vector<MockRequest> requests_;
  std::thread thread_;
};

}  // namespace attn_run::test
