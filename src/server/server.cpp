#include "attn_run/server/server.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include <future>

#include "attn_run/base/utf8.h"
#include "routes.h"

namespace attn_run::server {
namespace {

// Beside those that wait for an answer.
constexpr size_t spare_connections = 512;

// The usual soft limit is 1,024, and a client that waits for an answer takes two.
void allow_more_descriptors() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Returns whether there was anything to do.
bool step_once(Engine& engine) try { return engine.step(); } catch (const std::exception& error) {
  spdlog::error("a step failed, and with it the requests that were in it: {}", error.what());
  return true;
}

}  // namespace

struct Server::State {
  explicit State(Settings given) : settings(std::move(given)), listener(settings.host, settings.port) {}

  Settings settings;
  Listener listener;
  Event stop;
};

Server::Server(Settings settings) : state_(std::make_unique<State>(std::move(settings))) {
  if (!state_->listener.is_loopback() && state_->settings.api_key.empty()) {
    fail_usage(
        "`host` {} would let other machines in. Set ATTN_RUN_API_KEY to a secret, which clients must then "
        "send.",
        printable(state_->settings.host));
  }
  state_->listener.listen();
  allow_more_descriptors();
}

Server::~Server() = default;

std::string Server::address() const { return state_->listener.address(); }

void Server::run(Engine& engine) {
  using namespace std::chrono_literals;
  const Settings& settings = state_->settings;
  Routes routes(engine, settings);
  const HttpLimits limits{engine.options().batch_size + settings.max_queue + spare_connections,
                          settings.max_body_size, std::chrono::seconds(settings.timeout)};
  auto clients = std::async(std::launch::async, [&] {
    state_->listener.run([&](Exchange& exchange) { routes.handle(exchange); }, limits, state_->stop);
  });
  while (clients.wait_for(0s) != std::future_status::ready) {
    if (!step_once(engine)) engine.wait_for_jobs(100ms);
  }
  // Cancelled answers hold places in the routes' queue.
  while (step_once(engine)) {
  }
  clients.get();
}

void Server::stop() { state_->stop.set(); }

}  // namespace attn_run::server
