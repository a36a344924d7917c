#include "client.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <sstream>
#include <thread>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"

namespace attn_run::test {
namespace {

std::string unchunked(const std::string& framed) {
  std::string body;
  for (size_t at = 0;;) {
    REQUIRE(at < framed.size());
    const size_t length = std::stoul(framed.substr(at, 16), nullptr, 16);
    if (length == 0) return body;
    at = framed.find("\r\n", at) + 2;
    body.append(framed, at, length);
    at += length + 2;
  }
}

}  // namespace

Json Reply::json() const {
  CAPTURE(body);
  REQUIRE(status == 200);
  return parse_json(body);
}

Json Reply::error() const {
  CAPTURE(body);
  REQUIRE(status != 200);
  return parse_json(body).at("error");
}

std::vector<Json> Reply::events() const {
  CAPTURE(body);
  REQUIRE_THAT(head, mentions("text/event-stream"));
  std::vector<Json> all;
  std::istringstream lines(body);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("data: {")) all.push_back(parse_json(line.substr(6)));
  }
  return all;
}

Socket::Socket(int port) : number_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const timeval patience{120, 0};
  setsockopt(number_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  const sockaddr_in address{AF_INET, htons(static_cast<uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
  if (connect(number_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0)
    fail_system("cannot reach", "the server");
}

Socket::~Socket() { close(number_); }

void Socket::send(std::string_view bytes) const {
  REQUIRE(::send(number_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes));
}

bool Socket::read_more() {
  std::array<char, 65536> part{};
  const ssize_t count = recv(number_, part.data(), part.size(), 0);
  if (count < 0) fail_system("cannot read from", "the server");
  received_.append(part.data(), static_cast<size_t>(count));
  return count > 0;
}

void Socket::await(std::string_view text) {
  while (received_.find(text) == std::string::npos) {
    if (!read_more()) fail("the server closed after: {}", received_);
  }
}

const std::string& Socket::read_to_end() {
  while (read_more()) {
  }
  return received_;
}

Reply Socket::reply() {
  const size_t end = read_to_end().find("\r\n\r\n");
  REQUIRE(end != std::string::npos);
  Reply parsed{std::stoi(received_.substr(9, 3)), received_.substr(0, end), received_.substr(end + 4)};
  if (parsed.head.find("chunked") != std::string::npos) parsed.body = unchunked(parsed.body);
  return parsed;
}

std::string request(std::string_view method, std::string_view path, std::string_view body,
                    std::string_view headers) {
  return fmt::format("{} {} HTTP/1.1\r\n{}Content-Length: {}\r\nConnection: close\r\n\r\n{}", method, path,
                     headers, body.size(), body);
}

void eventually(const std::function<bool()>& holds) {
  for (int tries = 0; !holds(); ++tries) {
    if (tries == 6000) FAIL("it never came to hold");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

Served::Served(const std::filesystem::path& model, const Arguments& more)
    : process_(Arguments{"bash", "-c", R"(exec "$@" > "$0")", folder_.write("address", ""), program(),
                         "serve", "-m", model, "-t", "1", "--port", "0"} +
               more) {
  std::string address;
  eventually([&] { return (address = read_bytes(folder_ / "address")).ends_with('\n'); });
  REQUIRE(address.starts_with("http://127.0.0.1:"));
  port_ = std::stoi(address.substr(address.rfind(':') + 1));
}

Reply Served::send(std::string_view bytes) const {
  Socket socket(port_);
  socket.send(bytes);
  return socket.reply();
}

}  // namespace attn_run::test
