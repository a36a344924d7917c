#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// The result for a small body that also has `fields`, for each of those.
std::vector<Json> called(bool is_chat, const std::vector<std::string>& fields) {
  std::string lines;
  for (const std::string& more : fields) {
    Json body =
        parse_json(is_chat ? R"({"messages":[{"role":"user","content":"Hi"}]})" : R"({"prompt":"Hi"})");
    body.update(parse_json("{" + more + "}"));
    lines +=
        Json{
            {"custom_id", "a"}, {"url", is_chat ? "/v1/chat/completions" : "/v1/completions"}, {"body", body}}
            .dump() +
        "\n";
  }
  std::vector<Json> all = results(run(batch_of("llama", {"-n", "5", "--ignore-eos"}), lines));
  REQUIRE(all.size() == fields.size());
  return all;
}

const Json& body_of(const Json& line) {
  CAPTURE(line.dump());
  REQUIRE(line.at("error").is_null());
  return line.at("response").at("body");
}

}  // namespace

TEST_CASE("an OpenAI value that asks for nothing we lack changes nothing") {
  const auto lines = called(
      true,
      {"", R"("seed":-1)", R"("seed":-77)", R"("tool_choice":"auto")", R"("tools":[],"tool_choice":"auto")",
       R"("tools":[{"type":"function"}],"tool_choice":"none")", R"("function_call":"auto")", R"("best_of":1)",
       R"("modalities":["text"])", R"("reasoning_effort":"none")", R"("verbosity":"medium")", R"("stop":"")",
       R"("top_k":-1)", R"("prediction":{"type":"content","content":"a"})",
       R"("prompt_cache_retention":"24h")", R"("prompt_cache_options":{"ttl":"30m"})",
       R"("chat_template_kwargs":{})", R"("audio":null)", R"("max_completion_tokens":5,"max_tokens":1)"});
  for (const Json& line : lines) CHECK(body_of(line)["choices"] == body_of(lines[0])["choices"]);
}

TEST_CASE("an OpenAI value that asks for something we lack fails by name") {
  const std::vector<std::string> fields{R"("functions":[{"name":"f"}])",
                                        R"("echo":true)",
                                        R"("best_of":3,"n":2)",
                                        R"("modalities":["text","audio"])",
                                        R"("web_search_options":{})",
                                        R"("reasoning_effort":"high")",
                                        R"("stream":true)",
                                        R"("moderation":{"model":"m"})"};
  const auto lines = called(true, fields);
  for (size_t i = 0; i < fields.size(); ++i) {
    CHECK_THAT(lines[i].at("error").at("message").get<std::string>(),
               mentions(fields[i].substr(0, fields[i].find(':')) + " is not supported"));
  }
}

TEST_CASE("n alone samples at OpenAI's temperature of 1, and at 0 repeats the greedy text") {
  const auto lines = called(false, {R"("n":2,"seed":3,"temperature":1)", R"("n":2,"seed":3)",
                                    R"("best_of":2,"n":2,"seed":3)", R"("n":2,"temperature":0)", ""});
  const Json& sampled = body_of(lines[0])["choices"];
  CHECK(sampled.at(0)["text"] != sampled.at(1)["text"]);
  CHECK(body_of(lines[1])["choices"] == sampled);
  CHECK(body_of(lines[2])["choices"] == sampled);
  const Json& twice = body_of(lines[3]);
  const Json& once = body_of(lines[4]);
  CHECK(twice["choices"].at(0)["text"] == once["choices"].at(0)["text"]);
  CHECK(twice["choices"].at(1)["text"] == once["choices"].at(0)["text"]);
  CHECK(twice["usage"]["prompt_tokens"] == once["usage"]["prompt_tokens"]);
  CHECK(twice["usage"]["completion_tokens"] == 10);
}

TEST_CASE("OpenAI JSON that max_tokens cuts short has the finish reason length") {
  const std::string format =
      R"("response_format":{"type":"json_schema","json_schema":{"name":"a","schema":{"const":{"a long key":true}}}})";
  const auto lines = called(true, {format, format + R"(,"max_tokens":50)"});
  const Json& cut = body_of(lines[0])["choices"].at(0);
  const Json& whole = body_of(lines[1])["choices"].at(0);
  CHECK(Json{cut["finish_reason"], whole["finish_reason"]} == Json::array({"length", "stop"}));
  CHECK(body_of(lines[0])["usage"]["completion_tokens"] == 5);
  const std::string text = whole["message"]["content"];
  CHECK(parse_json(text) == Json{{"a long key", true}});
  CHECK(text.starts_with(cut["message"]["content"].get<std::string>()));
}

TEST_CASE("a completion's top_logprobs always has the sampled token") {
  const auto lines = called(false, {R"("logprobs":0)", R"("logprobs":1,"temperature":5)"});
  size_t added = 0;
  for (size_t asked = 0; asked < lines.size(); ++asked) {
    const Json& logprobs = body_of(lines[asked])["choices"].at(0)["logprobs"];
    REQUIRE(logprobs["tokens"].size() == 5);
    for (size_t i = 0; i < 5; ++i) {
      const Json& top = logprobs["top_logprobs"].at(i);
      CHECK(top.at(logprobs["tokens"][i].get<std::string>()) == logprobs["token_logprobs"][i]);
      added += top.size() - asked;
    }
  }
  CHECK(added > 5);
}
