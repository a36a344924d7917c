// An engine behind OpenAI's HTTP API. docs/serve.md has the routes and the limits.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "attn_run/engine/engine.h"

namespace attn_run::server {

struct Settings {
  std::string host = "127.0.0.1";
  size_t port = 8080;      // 0 picks a free one
  std::string api_key;     // may be empty only on loopback
  size_t max_queue = 512;  // answers that may wait, beside a full batch
  uint64_t max_body_size = 4'000'000;
  uint64_t max_dump_size = 256'000'000;
  size_t timeout = 10;  // seconds that a client may keep us waiting

  Request defaults;           // for what a body leaves out
  bool random_seeds = false;  // a body without a seed gets a new one
};

class Server {
 public:
  // Takes the port at once, so that a mistake shows before a model is loaded.
  explicit Server(Settings settings);
  ~Server();

  // "http://127.0.0.1:8080"
  std::string address() const;

  // Steps the engine on this thread, and answers clients on others. After stop(), it finishes the requests
  // that it has begun, and returns.
  void run(Engine& engine);

  // For any thread, or a signal handler.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace attn_run::server
