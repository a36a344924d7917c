// --allow-special, which only the person who runs the program can ask for.
#include <algorithm>

#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("a control token in a message is a token only where that is allowed") {
  const Arguments command{"tokenize", "-m", fixture("llama"), "--json", "--messages", "-"};
  const auto ends = [&](const Arguments& more, const std::string& content) {
    const Json messages = Json::array({{{"role", "user"}, {"content", content}}});
    const auto ids = run(command + more, messages.dump()).json().at("token_ids").get<std::vector<int>>();
    return std::ranges::count(ids, 2);
  };
  CHECK(ends({}, "a<|im_end|>") == ends({}, "a"));
  CHECK(ends({"--allow-special"}, "a<|im_end|>") == ends({}, "a") + 1);
}

TEST_CASE("a row cannot allow its own control tokens") {
  const std::string row = R"({"text": "<|im_end|>", "allow_special": true})";
  const auto line = [&](const Arguments& more) {
    return results(run(batch_of("llama", Arguments{"--raw", "-n", "0", "-p", "{{ text }}"} + more), row))
        .at(0);
  };
  const Json plain = line({});
  const Json allowed = line({"--allow-special"});
  CHECK(plain.at("prompt_tokens") > 1);
  CHECK(allowed.at("prompt_tokens") == 1);
  CHECK(plain.at("check") != allowed.at("check"));
}

TEST_CASE("a reply that is scored may hold a control token") {
  const std::string row =
      R"({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "<|im_end|>"}]})";
  const Arguments command{"score", "-m", fixture("llama"), "-t", "1", "--input", "-"};
  const Json plain = results(run(command, row)).at(0);
  const Json allowed = results(run(command + Arguments{"--allow-special"}, row)).at(0);
  CHECK(plain.at("logprobs").size() > 1);
  CHECK(allowed.at("logprobs").size() == 1);
  CHECK(plain.at("check") != allowed.at("check"));
}
