// HTTP/1.1, with a thread for each connection. Only http.cpp includes Boost.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "attn_run/base/json.h"
#include "event.h"
#include "refusal.h"

namespace attn_run::server {

// One request, whose head has been read, and its reply. Any member may throw HungUp.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual std::string_view method() const = 0;
  // Without the query.
  virtual std::string_view path() const = 0;
  // Empty if it is absent.
  virtual std::string_view header(const char* name) const = 0;

  // A Refusal if it is too large, or too slow in coming.
  virtual std::string read_body() = 0;

  virtual void reply(std::string_view type, std::string_view body) = 0;
  void reply(const Json& body);

  // The next part of a reply that ends when the handler returns. The first part brings the head.
  virtual void stream(std::string_view type, std::string_view part) = 0;
  virtual bool is_streaming() const = 0;

  // Sleeps until the event is set, and watches the client meanwhile.
  virtual void wait_for(const Event& event) = 0;
};

struct HttpLimits {
  size_t connections;
  uint64_t body_bytes;
  std::chrono::seconds timeout;
};

class Listener {
 public:
  // What it throws becomes the reply.
  using Handler = std::function<void(Exchange&)>;

  Listener(const std::string& host, size_t port);
  ~Listener();

  bool is_loopback() const;
  std::string address() const;

  // Until this, nothing is opened.
  void listen();

  // Once `stop` is set, it takes no new request, and returns when the others are answered.
  void run(const Handler& handler, const HttpLimits& limits, const Event& stop);

 private:
  struct Socket;
  std::unique_ptr<Socket> socket_;
};

// Whether the text is an IPv4 or IPv6 address of this machine's loopback interface.
bool is_loopback_address(const std::string& text);

}  // namespace attn_run::server
