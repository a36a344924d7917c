#include <deque>

#include "attn_run/base/input_file.h"
#include "client.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Json generated(std::string_view model, const Arguments& arguments) {
  return run(Arguments{"-m", fixture(model), "-t", "1", "--json"} + arguments).json();
}

// What the chunks of a completion add up to, by choice.
Json joined_chunks(const std::vector<Json>& chunks) {
  Json choices = Json::array();
  for (const Json& chunk : chunks) {
    for (const Json& part : chunk.at("choices")) {
      Json& choice = choices[part.at("index").get<size_t>()];
      if (choice.is_null()) {
        choice = part;
        continue;
      }
      REQUIRE(choice["finish_reason"].is_null());
      choice["finish_reason"] = part["finish_reason"];
      choice["text"] = choice["text"].get<std::string>() + part["text"].get<std::string>();
      for (const auto& list : part["logprobs"].items()) {
        for (const Json& item : list.value()) choice["logprobs"][list.key()].push_back(item);
      }
    }
  }
  return choices;
}

}  // namespace

TEST_CASE("each endpoint gives the text of generate") {
  const Served server(fixture("llama"));
  const Json expected =
      generated("llama", {"-p", "Hi", "--system", "Be brief", "-n", "9", "--temperature", "1"});
  const Json messages =
      parse_json(R"([{"role":"system","content":"Be brief"},{"role":"user","content":"Hi"}])");
  const Json chat =
      server.post("/v1/chat/completions", {{"messages", messages}, {"max_tokens", 9}, {"temperature", 1}})
          .json();
  CHECK(chat["choices"][0]["message"]["content"] == expected["text"]);
  CHECK(chat["usage"]["prompt_tokens"] == expected["prompt_tokens"]);
  CHECK(chat["model"] == server.get("/v1/models").json()["data"][0]["id"]);

  const Json response =
      server
          .post("/v1/responses",
                {{"instructions", "Be brief"}, {"input", "Hi"}, {"max_output_tokens", 9}, {"temperature", 1}})
          .json();
  CHECK(response["output"][0]["content"][0]["text"] == expected["text"]);
  CHECK(response["status"] == (expected["finish_reason"] == "stop" ? "completed" : "incomplete"));

  CHECK(server.post("/v1/completions", {{"prompt", {5, 6, 7}}, {"max_tokens", 9}})
            .json()["choices"][0]["text"] ==
        generated("llama", {"--prompt-ids", "5,6,7", "-n", "9"})["text"]);
}

TEST_CASE("an answer has the same bytes under load as alone, beside ablated ones and hang-ups") {
  const Served server(fixture("llama"), {"--batch-size", "5"});
  const auto body = [](size_t i) {
    return Json{{"prompt",
                 "A start that all share, and that is longer than a page. " + std::string(i * 13 % 70, 'x')},
                {"max_tokens", 10 + i * 7 % 30},
                {"temperature", i % 2},
                {"seed", i},
                {"logprobs", 2},
                {"ablate", i % 4 == 3 ? "0-1.*" : ""}};
  };
  std::deque<Socket> clients;
  for (size_t i = 0; i < 16; ++i) {
    clients.emplace_back(server.port()).send(request("POST", "/v1/completions", body(i).dump()));
    Socket(server.port()).send(request("POST", "/v1/completions", body(i + 1).dump()));
  }
  const Served idle(fixture("llama"));
  for (size_t i = 0; i < clients.size(); ++i)
    CHECK(clients[i].reply().json()["choices"] == idle.post("/v1/completions", body(i)).json()["choices"]);
}

TEST_CASE("a stream adds up to the whole response") {
  const Served server(fixture("gpt2"));
  const Json body{{"prompt", {"One é", "Two"}}, {"n", 2},        {"max_tokens", 12},
                  {"temperature", 1},           {"logprobs", 2}, {"echo", true},
                  {"stop", {"e t", "aa"}}};
  const Json whole = server.post("/v1/completions", body).json();
  const Reply reply = server.post(
      "/v1/completions", with(body, {{"stream", true}, {"stream_options", {{"include_usage", true}}}}));
  CHECK(joined_chunks(reply.events()) == whole["choices"]);
  CHECK(reply.events().back()["usage"] == whole["usage"]);
  CHECK(reply.body.ends_with("data: [DONE]\n\n"));
}

TEST_CASE("echo scores the prompt as score does, in the server and in a batch file") {
  const Served server(fixture("gpt2"));
  const std::string text = "The cat sat on the mat, and é was there";
  const Json body{{"prompt", text}, {"max_tokens", 0}, {"echo", true}, {"logprobs", 1}};
  const Json choice = server.post("/v1/completions", body).json()["choices"][0];
  CHECK(choice["text"] == text);
  const Json& logprobs = choice["logprobs"]["token_logprobs"];
  CHECK(logprobs[0].is_null());
  double sum = 0;
  for (size_t i = 1; i < logprobs.size(); ++i) sum += logprobs[i].get<double>();
  CHECK(sum == run({"score", "--input", "-", "-m", fixture("gpt2"), "-t", "1"}, Json{{"text", text}}.dump())
                   .json()["logprob"]);

  const Json line{{"custom_id", "a"}, {"url", "/v1/completions"}, {"body", body}};
  CHECK(run({"batch", "-m", fixture("gpt2"), "-t", "1"}, line.dump())
            .json()["response"]["body"]["choices"][0] == choice);
}

TEST_CASE("a batch file with echo and /v1/responses resumes") {
  const TempFolder folder;
  const auto input = folder.write(
      "in.jsonl",
      R"({"custom_id":"a","url":"/v1/responses","body":{"input":"Hi","max_output_tokens":3}})"
      "\n"
      R"({"custom_id":"b","url":"/v1/completions","body":{"prompt":"Hi","echo":true,"logprobs":1,"max_tokens":1}})");
  const Arguments batch{"batch", "-m",       fixture("llama"),    "-t", "1", "--input",
                        input,   "--output", folder / "out.jsonl"};
  run(batch).text();
  const std::string first = read_bytes(folder / "out.jsonl");
  CHECK(
      parse_json(first.substr(0, first.find('\n')))["response"]["body"]["output"][0]["content"][0]["text"] ==
      generated("llama", {"-p", "Hi", "-n", "3"})["text"]);
  run(batch).text();
  CHECK(read_bytes(folder / "out.jsonl") == first);
}

TEST_CASE("one token follows an echoed prompt, even the end token") {
  const Served server(fixture("gpt2"));
  const Json body{{"prompt", {{5, 6, 7}}},
                  {"max_tokens", 1},
                  {"echo", true},
                  {"logprobs", 1},
                  {"logit_bias", {{"0", 100}}}};
  const Json choice = server.post("/v1/completions", body).json()["choices"][0];
  CHECK(choice["finish_reason"] == "stop");
  CHECK(choice["logprobs"]["token_logprobs"].size() == 4);
  CHECK(choice["logprobs"]["tokens"][3] == "<|endoftext|>");
}

TEST_CASE("/attention gives the dump of generate, as JSON or as the page") {
  const Served server(fixture("llama"));
  const TempFolder folder;
  const std::string json = run({"-m", fixture("llama"), "-t", "1", "-p", "Hi there", "--raw", "-n", "3",
                                "--heads", "1-2.*", "--queries", "generated", "--ablate", "0.*",
                                "--dump-attention", "-", "--dump-attention", folder / "a.html"})
                               .text();
  const Json body{{"prompt", "Hi there"},   {"raw", true},    {"max_tokens", 3}, {"heads", "1-2.*"},
                  {"queries", "generated"}, {"ablate", "0.*"}};
  CHECK(server.post("/attention", body).body == json);
  CHECK(server.post("/attention", with(body, {{"format", "html"}})).body == read_bytes(folder / "a.html"));
  CHECK(server.post("/attention", with(body, {{"ablate", nullptr}})).body != json);
  CHECK(server.post("/attention", with(body, {{"dump_attention", "a.json"}})).error()["param"] ==
        "dump_attention");
  CHECK(server.post("/attention", with(body, {{"heads", "9.9"}})).error()["param"] == "heads");
}

TEST_CASE("/attention takes an encoder-decoder's stack, and an encoder's pair") {
  const auto dumped = [](const std::string& name, const Arguments& more) {
    return run(Arguments{"-m", fixture(name), "-t", "1", "-p", "Hi there", "--dump-attention", "-"} + more)
        .text();
  };
  const Served translator(fixture("t5"));
  const Json body{{"prompt", "Hi there"}, {"max_tokens", 3}, {"queries", "answer"}};
  CHECK(translator.post("/attention", body).body == dumped("t5", {"-n", "3", "--queries", "answer"}));
  CHECK(translator.post("/attention", with(body, {{"stack", "decoder"}})).body ==
        dumped("t5", {"-n", "3", "--queries", "answer", "--stack", "decoder"}));
  CHECK(translator.post("/attention", with(body, {{"stack", "both"}})).error()["param"] == "stack");
  CHECK(Served(fixture("bert_labels")).post("/attention", {{"prompt", "Hi there"}, {"pair", "Bye"}}).body ==
        dumped("bert_labels", {"--pair", "Bye"}));
}

TEST_CASE("--seed random gives each request a seed of its own, unless it brings one") {
  const Served server(fixture("gpt2"),
                      {"--seed", "random", "--temperature", "5", "-n", "20", "--ignore-eos"});
  const auto text = [&](const Json& seed) {
    return server.post("/v1/completions", {{"prompt", "Hi"}, {"seed", seed}}).json()["choices"][0]["text"];
  };
  CHECK(text(nullptr) != text(nullptr));
  CHECK(text(7) == text(7));
}
