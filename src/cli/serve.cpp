#include <atomic>
#include <csignal>
#include <cstdlib>

#include "attn_run/base/error.h"
#include "attn_run/server/server.h"
#include "command.h"
#include "model_options.h"
#include "request_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

// While it lasts, SIGTERM or Ctrl-C lets the server finish what it has begun. A second one ends it at once.
class StopOnSignal {
 public:
  explicit StopOnSignal(server::Server& server) {
    running = &server;
    handle([](int /*signal*/) {
      handle(SIG_DFL);
      running.load()->stop();
    });
  }
  StopOnSignal(const StopOnSignal&) = delete;
  StopOnSignal& operator=(const StopOnSignal&) = delete;
  ~StopOnSignal() { handle(SIG_DFL); }

 private:
  static void handle(void (*handler)(int)) {
    std::signal(SIGTERM, handler);
    std::signal(SIGINT, handler);
  }

  static inline std::atomic<server::Server*> running = nullptr;
};

class Serve final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    model_.declare_draft(options);
    model_.declare_batching(options);
    options.group("Server");
    options.value("--host", "ADDRESS", "Where to listen (127.0.0.1). Beyond loopback, set ATTN_RUN_API_KEY",
                  [this](const std::string& host) { settings_.host = host; });
    options.count("--port", "The port (8080); 0 picks a free one", 0, 65535, settings_.port);
    options.count("--max-queue", "The most answers that may wait for the batch (512)", 0, 65536,
                  settings_.max_queue);
    options.size("--max-body-size", "Refuse a larger request (4MB)", settings_.max_body_size);
    options.size("--max-dump-size", "Refuse a dump that could be larger (256MB)", settings_.max_dump_size);
    options.count("--timeout", "The seconds that a client may take to send or to read (10)", 1, 86400,
                  settings_.timeout);
    options.group("For what a request leaves out");
    request_.declare(options);
  }

  int run() override {
    if (const char* key = std::getenv("ATTN_RUN_API_KEY")) settings_.api_key = key;
    settings_.defaults = request_.request();
    settings_.random_seeds = request_.drew_seed();
    if (settings_.random_seeds) settings_.defaults.seed.reset();
    server::Server server(settings_);
    Engine& engine = model_.open();

    // From here on, errors go to clients, who know a setting by its name in JSON.
    spell = [](std::string_view wording) { return std::string(wording); };
    std::signal(SIGPIPE, SIG_IGN);  // a log that nobody reads any more is no reason to stop
    const StopOnSignal stopper(server);
    print(server.address() + "\n");
    spdlog::info("open that address in a browser, or give an OpenAI client {}/v1. Ctrl-C stops.",
                 server.address());
    server.run(engine);
    return 0;
  }

 private:
  ModelOptions model_;
  RequestOptions request_;
  server::Settings settings_;
};

}  // namespace

const CommandEntry serve_command{
    "serve",
    "Answer OpenAI's API over HTTP, with a page to play on",
    {"attn-run serve -m HuggingFaceTB/SmolLM2-135M-Instruct",
     "ATTN_RUN_API_KEY=secret attn-run serve -m m.bin --host 0.0.0.0 --port 8000"},
    make_command<Serve>};

}  // namespace attn_run
