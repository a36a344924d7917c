// `attn-run serve` on a free port of loopback, and a client that sends exactly the bytes that it is given.
#pragma once

#include <functional>
#include <optional>

#include "support/catch.h"
#include "support/program.h"

namespace attn_run::test {

struct Reply {
  int status = 0;
  std::string head;
  std::string body;  // without the framing of its chunks

  // These check that the status is 200, or that it is not.
  Json json() const;
  Json error() const;
  // The data of each server-sent event, but [DONE].
  std::vector<Json> events() const;
};

class Socket {
 public:
  explicit Socket(int port);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  void send(std::string_view bytes) const;
  // Reads until what has come holds `text`.
  void await(std::string_view text);
  // All that came, once the server has closed.
  const std::string& read_to_end();
  Reply reply();

 private:
  bool read_more();

  int number_;
  std::string received_;
};

// A whole request, after which the server is to close. `headers` end in CRLF.
std::string request(std::string_view method, std::string_view path, std::string_view body = "",
                    std::string_view headers = "Host: localhost\r\nContent-Type: application/json\r\n");

// Fails the test if it does not come to hold.
void eventually(const std::function<bool()>& holds);

class Served {
 public:
  explicit Served(const std::filesystem::path& model, const Arguments& more = {});

  int port() const { return port_; }
  Process& process() { return process_; }

  Reply send(std::string_view bytes) const;
  Reply get(std::string_view path) const { return send(request("GET", path)); }
  Reply post(std::string_view path, const Json& body) const {
    return send(request("POST", path, body.dump()));
  }

 private:
  TempFolder folder_;
  Process process_;
  int port_ = 0;
};

// `body` with the members of `more`.
inline Json with(Json body, const Json& more) {
  body.update(more);
  return body;
}

inline Json user_says(const std::string& text) {
  return {{"messages", Json::array({{{"role", "user"}, {"content", text}}})}};
}

}  // namespace attn_run::test
