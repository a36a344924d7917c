#include <csignal>
#include <deque>

#include "client.h"
#include "support/environment.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

const Json small{{"prompt", "Hi"}, {"max_tokens", 2}};

// Minutes of work for a batch of one.
const Json endless{
    {"prompt", "Hi"}, {"max_tokens", 500}, {"ignore_eos", true}, {"n", 2000}, {"temperature", 1}};

int status_with(const Served& server, const std::string& headers) {
  return server
      .send(request("POST", "/v1/completions", small.dump(), headers + "Content-Type: application/json\r\n"))
      .status;
}

size_t open_answers(const Served& server) { return server.get("/health").json().at("answers"); }

}  // namespace

TEST_CASE("without a key, a foreign Host or Origin is forbidden") {
  const Served server(fixture("gpt2"));
  for (const char* own : {"Host: 127.0.0.1:1\r\n", "Host: LocalHost\r\n", "Host: [::1]:80\r\n",
                          "Host: localhost:80\r\nOrigin: http://localhost:80\r\n"})
    CHECK(status_with(server, own) == 200);
  for (const char* foreign :
       {"Host: other.example\r\n", "Host: localhost.other.example\r\n",
        "Host: 127.0.0.1.other.example:80\r\n", "Host: localhost\r\nOrigin: http://other.example\r\n",
        "Host: localhost\r\nOrigin: null\r\n", "Host: localhost:80\r\nOrigin: http://localhost:81\r\n",
        "Host: \xff\r\n"})
    CHECK(status_with(server, foreign) == 403);
  CHECK(server.send(request("GET", "/", "", "Host: other.example\r\n")).status == 403);
  CHECK(
      server.send(request("POST", "/v1/completions", small.dump(), "Content-Type: text/plain\r\n")).status ==
      415);
}

TEST_CASE("with a key, all but the page and /health need it") {
  Environment environment;
  environment.set("ATTN_RUN_API_KEY", "abc");
  const Served server(fixture("gpt2"));
  CHECK(status_with(server, "Host: other.example\r\nAuthorization: Bearer abc\r\n") == 200);
  for (const std::string wrong : {"", "abc", "Bearer ", "Bearer ab", "Bearer abcabc", "Bearer ABC"})
    CHECK(status_with(server, "Authorization: " + wrong + "\r\n") == 401);
  CHECK(server.get("/v1/models").status == 401);
  CHECK(server.get("/health").status == 200);
  CHECK(server.get("/").status == 200);
}

TEST_CASE("it does not start beyond loopback without a key, or on a port that is taken") {
  Environment environment;
  environment.set("ATTN_RUN_API_KEY", "");
  const Outcome open = run({"serve", "--host", "0.0.0.0", "--port", "0"});
  CHECK(open.status == 2);
  CHECK_THAT(open.err, mentions("ATTN_RUN_API_KEY"));

  const Served server(fixture("gpt2"));
  const Outcome second = run({"serve", "--port", std::to_string(server.port())});
  CHECK(second.status == 1);
  CHECK_THAT(second.err, mentions("--port"));
}

TEST_CASE("a bad request gets an error that says why") {
  const Served server(fixture("gpt2"), {"--max-dump-size", "1MB"});
  for (const std::string& body : {std::string("{"), std::string(), std::string("[]"), std::string(9999, '['),
                                  std::string("{\"prompt\":\"\xff\"}"), std::string(R"({"prompt":[99999]})")})
    CHECK(server.send(request("POST", "/v1/completions", body)).error()["type"] == "invalid_request_error");
  CHECK(server.post("/v1/completions", with(small, {{"top_p", 7}})).error()["param"] == "top_p");
  CHECK(server.post("/v1/completions", {{"prompt", std::vector<int>(513, 5)}, {"stream", true}})
            .error()["code"] == "context_length_exceeded");
  CHECK(
      server.post("/v1/chat/completions", with(user_says("Hi"), {{"chat_template", "x"}})).error()["param"] ==
      "chat_template");
  CHECK(server.post("/v1/responses", {{"input", "Hi"}, {"previous_response_id", "a"}}).error()["param"] ==
        "previous_response_id");
  CHECK_THAT(server.post("/attention", {{"prompt", "Hi"}}).body, mentions("max_dump_size"));
  CHECK(server.post("/v1/completions", with(small, {{"n", 9999}})).status == 400);
  CHECK(server.post("/v1/completions", with(endless, {{"n", 100}, {"logprobs", 100}})).error()["param"] ==
        "logprobs");
  for (const char* path : {"/v1/embeddings", "/v1/rerank"})
    CHECK(server.post(path, {{"input", "a"}}).error()["code"] == "model_not_supported");
  CHECK(server.get("/v2").status == 404);
  CHECK(server.get("/v1/completions").status == 405);
  CHECK(server.send("Hello\r\n\r\n").status == 400);
  CHECK(server.post("/v1/completions", small).status == 200);
}

TEST_CASE("a member of any type in any place gets an answer or a 400") {
  const Served server(fixture("llama"), {"-n", "1"});
  const Json values =
      parse_json(R"([1, -1.5, "a", true, [], [1], [[]], [{}], {}, {"type":1}, {"type":"function"},
      [{"type":"function","function":1}], [{"role":1}], [{"type":"function_call"}], {"format":[]}])");
  for (const char* name :
       {"model",          "messages",        "prompt", "input",     "instructions",
        "tools",          "tool_choice",     "text",   "reasoning", "include",
        "stream_options", "response_format", "echo",   "ablate",    "heads",
        "format",         "top_keys",        "raw",    "tokens",    "chat_template_kwargs"}) {
    for (const auto& [path, body] : {std::pair{"/v1/chat/completions", user_says("a")},
                                     {"/v1/completions", {{"prompt", "a"}}},
                                     {"/v1/responses", {{"input", "a"}}},
                                     {"/attention", {{"prompt", "a"}, {"heads", "0.0"}}}}) {
      for (const Json& value : values) {
        const Reply reply = server.post(path, with(body, {{name, value}}));
        CAPTURE(path, name, value.dump(), reply.body);
        CHECK((reply.status == 200 || reply.status == 400));
      }
    }
  }
}

TEST_CASE("what is too large is refused without being read") {
  const Served server(fixture("gpt2"), {"--max-body-size", "1000"});
  const std::string start = "POST /v1/completions HTTP/1.1\r\nContent-Type: application/json\r\n";
  CHECK(server.send(start + "Content-Length: 99999999999\r\n\r\n").status == 413);
  CHECK(server.send(start + "Transfer-Encoding: chunked\r\n\r\n3e9\r\n" + std::string(1001, ' ')).status ==
        413);
  CHECK(server.send(request("POST", "/v1/completions", std::string(1001, ' '))).status == 413);
  CHECK(server.send(request("POST", "/v1/completions", std::string(8'000'000, ' '))).status == 413);
  CHECK(server.send(start + "A: " + std::string(40'000, 'a') + "\r\n\r\n").status == 431);
}

TEST_CASE("silent and slow clients are timed out, and hold nobody up") {
  const Served server(fixture("gpt2"), {"--timeout", "1"});
  const std::string whole = request("POST", "/v1/completions", small.dump());
  std::deque<Socket> slow;
  for (const size_t sent : {size_t{0}, size_t{30}, whole.size() - 1})
    slow.emplace_back(server.port()).send(whole.substr(0, sent));
  CHECK(server.send(whole).status == 200);
  for (Socket& client : slow) CHECK(client.reply().status == 408);
}

TEST_CASE("one connection serves several requests, and a client may ask before it sends a body") {
  const Served server(fixture("gpt2"));
  const std::string body = with(small, {{"stream", true}}).dump();
  Socket client(server.port());
  client.send(
      "POST /v1/completions HTTP/1.1\r\nContent-Type: application/json\r\nExpect: 100-continue\r\n"
      "Content-Length: " +
      std::to_string(body.size()) + "\r\n\r\n");
  client.await("100 Continue");
  client.send(body + request("GET", "/health"));
  CHECK_THAT(client.read_to_end(), mentions("[DONE]\n\n\r\n0\r\n\r\nHTTP/1.1 200"));
}

TEST_CASE("a full queue refuses, and a client that hangs up frees its places") {
  const Served server(fixture("gpt2"), {"--batch-size", "1", "--max-queue", "1999"});
  for (const bool streams : {true, false}) {
    {
      Socket client(server.port());
      client.send(request("POST", "/v1/completions", with(endless, {{"stream", streams}}).dump()));
      eventually([&] { return open_answers(server) > 0; });
      const Reply refused = server.post("/v1/completions", endless);
      CHECK(refused.status == 429);
      CHECK_THAT(refused.head, mentions("Retry-After"));
    }
    eventually([&] { return open_answers(server) == 0; });
  }
  CHECK(server.post("/v1/completions", small).status == 200);
}

TEST_CASE("an answer that outgrows the cache ends its stream with an error, and harms no other") {
  const Served server(fixture("gpt2"), {"--cache-size", "400kB"});
  const Json body = with(endless, {{"n", 1}});
  CHECK(server.post("/v1/completions", body).error()["code"] == "context_length_exceeded");
  CHECK_THAT(server.post("/v1/completions", with(body, {{"stream", true}})).body, mentions("does not fit"));
  CHECK(server.post("/v1/completions", small).status == 200);
}

TEST_CASE("SIGTERM finishes what is running, and the log holds no prompt") {
  Served server(fixture("gpt2"), {"--batch-size", "1", "--verbose"});
  CHECK(server.send(request("POST", "/v1/completions?classified", R"({"prompt": classified)")).status == 400);
  const Socket idle(server.port());
  Socket client(server.port());
  const Json body =
      with(endless, {{"prompt", "classified"}, {"n", 3}, {"max_tokens", 400}, {"stream", true}});
  client.send(request("POST", "/v1/completions", body.dump()));
  client.await("data: ");
  server.process().signal(SIGTERM);
  CHECK(client.reply().body.ends_with("data: [DONE]\n\n"));
  const Outcome outcome = server.process().wait();
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.err, mentions("answered POST /v1/completions") && !mentions("classified"));
}
