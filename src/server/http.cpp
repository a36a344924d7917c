// Beast parses requests and writes heads. What is left for us is time: no client may hold a thread by being
// slow. So sockets never block. A connection waits in poll(2), for the socket, a deadline and perhaps an
// event, which lets the code above it read from top to bottom.
#include "http.h"

#include <poll.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <future>
#include <list>
#include <nlohmann/json.hpp>
#include <optional>
#include <sstream>
#include <thread>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/utf8.h"

namespace attn_run::server {
namespace {

namespace http = boost::beast::http;
using boost::asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t max_head_bytes = 32'000;
// Longer than clients keep an unused connection, so that they do not send just as we close it.
constexpr auto idle_timeout = 120s;
// What a request or a reply earns by each byte: one that moves at 50 kB/s or more never runs out of time.
constexpr auto time_per_byte = 20us;

enum class Woken { socket, event, deadline };

Woken await(int socket, short wanted, const Event* event, Clock::time_point deadline) {
  std::array<pollfd, 2> watched{{{socket, wanted, 0}, {event != nullptr ? event->number() : -1, POLLIN, 0}}};
  while (Clock::now() < deadline) {
    const auto left = std::min<Clock::duration>(deadline - Clock::now(), 1h);
    const auto milliseconds = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count());
    if (poll(watched.data(), watched.size(), milliseconds) > 0)
      return watched[0].revents != 0 ? Woken::socket : Woken::event;
  }
  return Woken::deadline;
}

std::string_view view(boost::beast::string_view text) { return {text.data(), text.size()}; }

class Connection final : public Exchange {
 public:
  Connection(tcp::socket socket, const HttpLimits& limits, const Event& stop)
      : socket_(std::move(socket)), limits_(limits), stop_(stop) {
    socket_.non_blocking(true);
    socket_.set_option(tcp::no_delay(true));
  }

  void serve(const Listener::Handler& handler) {
    try {
      for (bool first = true; await_request(first); first = false) {
        answer(handler);
        if (!keeps_alive_) break;
        waiting_since_ = Clock::now();
      }
      linger();
    } catch (const HungUp&) {
      spdlog::debug("a client hung up");
    }
    cut_off();
  }

  // For any thread. The time is the latest possible while a request is being answered.
  Clock::time_point waiting_since() const { return waiting_since_; }
  void cut_off() {
    waiting_since_ = Clock::time_point::max();
    ::shutdown(socket_.native_handle(), SHUT_RDWR);
  }

  std::string_view method() const override { return view(parser_->get().method_string()); }

  std::string_view path() const override {
    const std::string_view target = view(parser_->get().target());
    return target.substr(0, target.find('?'));
  }

  std::string_view header(const char* name) const override { return view(parser_->get()[name]); }

  std::string read_body() override {
    if (boost::beast::iequals(parser_->get()[http::field::expect], "100-continue"))
      send("HTTP/1.1 100 Continue\r\n\r\n");
    error_code error;
    if (!parser_->is_done()) http::read(*this, buffer_, *parser_, error);
    check(error);
    waiting_since_ = Clock::time_point::max();
    return std::move(parser_->get().body());
  }

  void reply(std::string_view type, std::string_view body) override { send_whole(200, type, body); }

  void stream(std::string_view type, std::string_view part) override {
    std::string bytes = std::exchange(streaming_, true) ? "" : head(200, type, std::nullopt);
    if (!part.empty()) bytes += can_chunk() ? fmt::format("{:x}\r\n{}\r\n", part.size(), part) : part;
    send(bytes);
  }

  bool is_streaming() const override { return streaming_; }

  void wait_for(const Event& event) override {
    if (await(socket_.native_handle(), POLLRDHUP, &event, Clock::time_point::max()) == Woken::socket)
      throw HungUp();
  }

  // Beast reads through this, and only asks that the form which throws be declared.
  template <class Buffers>
  size_t read_some(const Buffers& buffers, error_code& error) {
    do {
      if (await(socket_.native_handle(), POLLIN, nullptr, deadline_) == Woken::deadline) {
        error = boost::asio::error::timed_out;
        return 0;
      }
      const size_t count = socket_.read_some(buffers, error);
      // Chunk headers do not count as body, and could go on for ever.
      if ((received_ += count) <= limits_.body_bytes) deadline_ += count * time_per_byte;
      if (count == 0) continue;
      waiting_since_ = Clock::now();
      return count;
    } while (error == boost::asio::error::would_block);
    return 0;
  }

  template <class Buffers>
  size_t read_some(const Buffers& buffers);

 private:
  // Whether there is a request to answer. A client that never sends one is told that it was too slow.
  bool await_request(bool first) {
    deadline_ = Clock::now() + (first ? limits_.timeout : idle_timeout);
    const Woken woken =
        buffer_.size() > 0 ? Woken::socket : await(socket_.native_handle(), POLLIN, &stop_, deadline_);
    if (woken != Woken::socket) return first && woken == Woken::deadline;
    deadline_ = Clock::now() + limits_.timeout;
    return true;
  }

  void answer(const Listener::Handler& handler) {
    parser_.emplace();
    parser_->header_limit(max_head_bytes);
    parser_->body_limit(limits_.body_bytes);
    received_ = 0;
    streaming_ = false;
    try {
      error_code error;
      http::read_header(*this, buffer_, *parser_, error);
      check(error);
      if (parser_->is_done()) waiting_since_ = Clock::time_point::max();
      handler(*this);
      if (streaming_ && can_chunk()) send("0\r\n\r\n");
    } catch (const HungUp&) {
      throw;
    } catch (...) {
      // A reply that lacks its last chunk is how a client learns that it is not whole.
      if (streaming_) throw HungUp();
      const Refusal refusal = Refusal::of_current_exception();
      spdlog::debug("refused a request: {} {}", refusal.status, refusal.code);
      send_whole(refusal.status, "application/json", dump_json(refusal.to_json()));
    }
  }

  void check(const error_code& error) const {
    if (!error) return;
    if (error == boost::asio::error::timed_out) {
      throw Refusal{408, "timeout",
                    fmt::format("the request did not arrive within {} s.", limits_.timeout.count())};
    }
    if (error == http::error::body_limit) {
      throw Refusal{413, "body_too_large",
                    fmt::format("the body is over the limit of {}. Send less, or raise --max-body-size.",
                                format_size(limits_.body_bytes))};
    }
    if (error == http::error::header_limit) {
      throw Refusal{431, "headers_too_large",
                    fmt::format("the headers are over the limit of {}.", format_size(max_head_bytes))};
    }
    if (error == http::error::end_of_stream || error == boost::asio::error::connection_reset) throw HungUp();
    throw Refusal{400, "invalid_http", fmt::format("this is not valid HTTP: {}.", error.message())};
  }

  bool can_chunk() const { return parser_->get().version() >= 11; }

  std::string head(unsigned status, std::string_view type, std::optional<size_t> length) {
    keeps_alive_ = parser_->is_done() && parser_->keep_alive() && can_chunk() && !stop_.is_set();
    http::response<http::string_body> response;
    response.result(status);
    response.set(http::field::content_type, std::string(type));
    response.set(http::field::cache_control, "no-store");
    response.set("X-Content-Type-Options", "nosniff");
    response.set("X-Frame-Options", "DENY");
    if (status == 401) response.set(http::field::www_authenticate, "Bearer");
    if (status == 405) response.set(http::field::allow, method() == "POST" ? "GET, HEAD" : "POST");
    if (status == 429) response.set(http::field::retry_after, "1");
    if (length) response.content_length(*length);
    if (!length) response.set("X-Accel-Buffering", "no");  // or nginx would hold a stream back
    if (!length && can_chunk()) response.chunked(true);
    response.keep_alive(keeps_alive_);
    std::ostringstream text;
    text << response.base();
    return text.str();
  }

  void send_whole(unsigned status, std::string_view type, std::string_view body) {
    send(head(status, type, body.size()).append(method() == "HEAD" ? "" : body));
  }

  void send(std::string_view bytes) {
    const Clock::time_point deadline =
        Clock::now() + limits_.timeout + static_cast<int64_t>(bytes.size()) * time_per_byte;
    while (!bytes.empty()) {
      error_code error;
      bytes.remove_prefix(socket_.write_some(boost::asio::const_buffer(bytes.data(), bytes.size()), error));
      if (error && (error != boost::asio::error::would_block ||
                    await(socket_.native_handle(), POLLOUT, nullptr,
                          std::min(deadline, Clock::now() + limits_.timeout)) == Woken::deadline))
        throw HungUp();
    }
  }

  // To close with a body unread would reset the connection, and the client would never see our refusal.
  void linger() {
    if (!parser_ || parser_->is_done()) return;
    error_code error;
    ::shutdown(socket_.native_handle(), SHUT_WR);
    deadline_ = Clock::now() + 2s;
    received_ = limits_.body_bytes;
    buffer_.clear();
    while (!error) read_some(buffer_.prepare(max_head_bytes), error);
  }

  tcp::socket socket_;
  const HttpLimits& limits_;
  const Event& stop_;
  std::atomic<Clock::time_point> waiting_since_ = Clock::now();
  boost::beast::flat_buffer buffer_{4 * max_head_bytes};

  // Of the present request.
  std::optional<http::request_parser<http::string_body>> parser_;
  Clock::time_point deadline_;
  uint64_t received_ = 0;
  bool streaming_ = false;
  bool keeps_alive_ = false;
};

struct Client {
  Client(tcp::socket socket, const HttpLimits& limits, const Event& stop, const Listener::Handler& handler)
      : connection(std::move(socket), limits, stop),
        served(std::async(std::launch::async, [&] { connection.serve(handler); })) {}

  Connection connection;
  std::future<void> served;  // its destructor waits
};

// Silent clients must not keep others out, so the one that has kept us waiting longest gives up its place.
void make_room(std::list<Client>& clients) {
  const auto since = [](const Client& client) { return client.connection.waiting_since(); };
  const auto oldest = std::ranges::min_element(clients, {}, since);
  if (oldest != clients.end() && since(*oldest) != Clock::time_point::max()) oldest->connection.cut_off();
}

}  // namespace

void Exchange::reply(const Json& body) { reply("application/json", dump_json(body)); }

struct Listener::Socket {
  boost::asio::io_context context;
  tcp::acceptor acceptor{context};
  tcp::endpoint endpoint;
};

Listener::Listener(const std::string& host, size_t port) : socket_(std::make_unique<Socket>()) {
  error_code error;
  const auto found = tcp::resolver(socket_->context)
                         .resolve(host, std::to_string(port), tcp::resolver::numeric_service, error);
  if (error) fail_usage("`host` {} is no address: {}", excerpt(show_stray_bytes(host)), error.message());
  socket_->endpoint = *found.begin();
}

Listener::~Listener() = default;

bool Listener::is_loopback() const { return socket_->endpoint.address().is_loopback(); }

std::string Listener::address() const {
  std::ostringstream text;
  text << "http://" << socket_->endpoint;
  return text.str();
}

void Listener::listen() try {
  socket_->acceptor = tcp::acceptor(socket_->context, socket_->endpoint);
  socket_->acceptor.non_blocking(true);
  socket_->endpoint = socket_->acceptor.local_endpoint();
} catch (const boost::system::system_error& error) {
  fail("cannot listen on {}: {}. Choose another `port`; 0 picks a free one.", address(),
       error.code().message());
}

void Listener::run(const Handler& handler, const HttpLimits& limits, const Event& stop) {
  tcp::acceptor& acceptor = socket_->acceptor;
  std::list<Client> clients;
  while (!stop.is_set()) {
    const Woken woken = await(acceptor.native_handle(), POLLIN, &stop, Clock::now() + 1s);
    clients.remove_if([](const Client& one) { return one.served.wait_for(0s) == std::future_status::ready; });
    if (woken != Woken::socket) continue;
    if (clients.size() >= limits.connections) make_room(clients);
    try {
      clients.emplace_back(acceptor.accept(), limits, stop, handler);
    } catch (const std::exception& error) {  // no descriptors or threads are left
      spdlog::debug("cannot take a connection: {}", error.what());
      make_room(clients);
      std::this_thread::sleep_for(10ms);
    }
  }
  acceptor.close();
}

bool is_loopback_address(const std::string& text) {
  error_code error;
  const auto address = boost::asio::ip::make_address(text, error);
  return !error && address.is_loopback();
}

}  // namespace attn_run::server
