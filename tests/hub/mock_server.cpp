#include "mock_server.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <sstream>

#include "attn_run/base/error.h"

namespace attn_run::test {
namespace {

std::string header_in(const std::string& head, const std::string& name) {
  const size_t line = head.find("\r\n" + name + ": ");
  if (line == std::string::npos) return "";
  const size_t value = line + name.size() + 4;
  return head.substr(value, head.find('\r', value) - value);
}

}  // namespace

MockServer::MockServer(Handler handler)
    : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM, 0)) {
  environment_.set("no_proxy", "127.0.0.1");
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(listener_, generic, size) != 0 || listen(listener_, 16) != 0 ||
      getsockname(listener_, generic, &size) != 0) {
    fail_system("cannot listen on", "loopback");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] {
    for (int connection; (connection = accept(listener_, nullptr, nullptr)) >= 0; close(connection)) {
      answer(connection);
    }
  });
}

MockServer::~MockServer() {
  shutdown(listener_, SHUT_RDWR);
  thread_.join();
  close(listener_);
}

std::vector<MockRequest> MockServer::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

void MockServer::answer(int connection) {
  std::string head;
  for (char byte; !head.ends_with("\r\n\r\n"); head += byte) {
    if (read(connection, &byte, 1) != 1) return;
  }
  MockRequest request{.authorization = header_in(head, "Authorization"), .range = header_in(head, "Range")};
  std::istringstream(head) >> request.method >> request.target;
  {
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
  }
  const MockReply reply = handler_(request);
  std::string text = fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n",
                                 reply.status, reply.body.size());
  for (const auto& [name, value] : reply.headers) text += name + ": " + value + "\r\n";
  text += "\r\n";
  if (request.method == "GET") text += reply.body.substr(0, reply.hang_up_after);
  send(connection, text.data(), text.size(), MSG_NOSIGNAL);
}

}  // namespace attn_run::test
