#include <nlohmann/json.hpp>

#include "attn_run/prompt/prompt.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;

namespace {

// Like GPT-2's, it has a token for two newlines, which it uses only at the end of a text.
Tokenizer tokenizer_with_blank_line() {
  Json json = read_json(test::fixture("gpt2") / "tokenizer.json");
  const size_t id = json["model"]["vocab"].size();
  json["model"]["vocab"]["ĊĊ"] = id;
  json["model"]["merges"].push_back(Json::array({"Ċ", "Ċ"}));
  const test::TempFolder folder;
  return Tokenizer::from_json(folder.write("tokenizer.json", json.dump()));
}

// "prompt|tokens/ending|tokens"
std::string shown_split(const std::string& text, const std::vector<std::string>& endings) {
  static const Tokenizer tokenizer = tokenizer_with_blank_line();
  const auto show = [](const std::vector<TokenId>& ids) {
    std::string shown;
    for (const TokenId id : ids) shown.append(shown.empty() ? "" : "|").append(tokenizer.bytes(id));
    return shown;
  };
  const Continuations split = PromptBuilder(tokenizer, {}, 1000).continue_with({.content = text}, endings);
  std::string shown = show(split.prompt.ids);
  for (const auto& ending : split.endings) shown += "/" + show(ending);
  return shown;
}

}  // namespace

TEST_CASE("a prompt's final spaces belong to the continuation") {
  CHECK(shown_split("X is", {" there", " 1"}) == "X| is/ there/ |1");
  CHECK(shown_split("X is ", {"there", "1"}) == "X| is/ there/ |1");
  CHECK(shown_split("X is  ", {"there"}) == "X| is/ | there");
  CHECK(shown_split(" ", {"there"}) == " /th|er|e");
}

TEST_CASE("final newlines stay in the prompt, unless the whole text splits them anew") {
  CHECK(shown_split("X\n", {"Y"}) == "X|\n/Y");
  CHECK(shown_split("X\n\n", {"Y"}) == "X/\n|\n|Y");
}

TEST_CASE("no token spans the boundary inside a word") {
  CHECK(shown_split("X the", {"re", " cat"}) == "X| the/re/ cat");
  CHECK_THROWS_WITH(shown_split("X ", {""}), mentions("no tokens for the continuation"));
}
