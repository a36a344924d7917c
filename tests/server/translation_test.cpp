#include "client.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("completions answer a source, with beams too, as the program does, whole or streamed") {
  const Served server(fixture("bart"));
  const std::string beams = GENERATE("1", "3");
  const Json expected = run({"-m", fixture("bart"), "-t", "1", "-p", "The cat sat.", "-n", "9", "--beams",
                             beams, "--json", "--logprobs", "0"})
                            .json();
  const Json body{{"prompt", "The cat sat."}, {"max_tokens", 9}, {"beams", beams}, {"logprobs", 0}};
  const Json whole = server.post("/v1/completions", body).json();
  CHECK(whole["choices"][0]["text"] == expected["text"]);
  CHECK(whole["usage"]["prompt_tokens"] == expected["prompt_tokens"]);

  std::string text;
  Json logprobs = Json::array();
  for (const Json& event : server.post("/v1/completions", with(body, {{"stream", true}})).events()) {
    const Json& choice = event["choices"][0];
    text += choice["text"].get<std::string>();
    for (const Json& logprob : choice["logprobs"]["token_logprobs"]) logprobs.push_back(logprob);
  }
  CHECK(text == expected["text"].get<std::string>());
  CHECK(logprobs == expected["logprobs"]);
}
