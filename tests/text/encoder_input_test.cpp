// WordPiece, Unigram and pairs. tokenizer_test.cpp compares their ids with the recorded ones.
#include <algorithm>
#include <random>

#include "attn_run/base/error.h"
#include "support/catch.h"
#include "toys.h"

namespace attn_run {
namespace {

using Tokens = std::vector<TokenId>;

Tokenizer changed_toy(const std::string& name, const TokenizerChanges& changes) {
  const test::TempFolder folder;
  return Tokenizer::from_json(folder.write("tokenizer.json", toy_json(name).dump()), changes);
}

Tokenizer with_table(const std::string& base64) {
  return toy("t5", Json{{"normalizer", {{"precompiled_charsmap", base64}}}}.dump());
}

// Each of these pieces is one character, and "_" is a space.
Tokenizer cleaning_letters() {
  Json file = toy_json("t5");
  file["model"]["vocab"] = parse_json(R"([["<s>", 0], ["</s>", 0], ["<unk>", 0]])");
  for (const char letter : std::string("_.,'ntsvrex"))
    file["model"]["vocab"].push_back({std::string(1, letter), -1});
  file["decoder"] = parse_json(R"({"type": "Replace", "pattern": {"String": "_"}, "content": " "})");
  const test::TempFolder folder;
  return Tokenizer::from_json(folder.write("tokenizer.json", file.dump()), {.cleans_up_spaces = true});
}

TEST_CASE("a pair has the recorded ids and types, cut longest first") {
  const std::string name = GENERATE("bert", "bert cased", "t5", "unigram with bytes");
  const Tokenizer tokenizer = toy(name);
  for (const Json& expected : recorded()["variants"][name].at("pairs")) {
    const auto texts = expected["texts"].get<std::vector<std::string>>();
    const auto pair = texts.size() == 2 ? std::optional<std::string_view>(texts[1]) : std::nullopt;
    CAPTURE(name, texts);
    const EncodedInput input = tokenizer.encode_input(texts[0], pair, 9);
    CHECK(input.ids == expected["ids"].get<Tokens>());
    CHECK(input.types == expected["types"].get<std::vector<uint8_t>>());
    CHECK(input.truncated == tokenizer.encode_input(texts[0], pair).ids.size() - input.ids.size());
  }
}

TEST_CASE("a limit must leave room for text") {
  CHECK(toy("bert").encode_input("a b", "b a", 5).ids == toy("bert").encode("a</s>b"));
  CHECK_THROWS_WITH(toy("bert").encode_input("a b", "b a", 4), mentions("no room for two texts"));
}

TEST_CASE("of a file's truncation and padding, only the side counts") {
  const Tokenizer tokenizer = toy("bert", R"({"truncation": {"max_length": 3, "direction": "Left"},
                                              "padding": {"strategy": {"Fixed": 128}}})");
  CHECK(tokenizer.encode_input("a a b b").ids.size() == 6);
  CHECK(tokenizer.encode_input("a a b b", std::nullopt, 4).ids == tokenizer.encode("b b"));
}

TEST_CASE("a decoder's tokenizer frames each text of a pair, and stores nothing for it") {
  const Tokenizer gemma = toy("gemma");
  const EncodedInput input = gemma.encode_input("a", "b");
  CHECK(input.ids == gemma.encode("a</s><s>b"));
  CHECK(input.types == std::vector<uint8_t>{0, 0, 0, 1, 1, 1});
  const Tokenizer named = changed_toy("gemma", {.mask_token = "<unk>", .cleans_up_spaces = true});
  CHECK(std::ranges::equal(named.tables(), gemma.tables()));
}

TEST_CASE("the mask is the token that is named so, or else has a usual name") {
  CHECK_FALSE(toy("bert").mask_token());
  CHECK(changed_toy("bert", {.mask_token = "<unk>"}).mask_token() == 2U);
  const Tokenizer usual = changed_toy("t5", {.if_absent = {{.content = "[MASK]", .special = true}}});
  CHECK(usual.mask_token() == usual.size() - 1);
}

TEST_CASE("a special token that Unigram has as a piece stays text in a literal range") {
  const Tokenizer tokenizer = toy("unigram with bytes");
  const Range all{0, 5};
  const Tokens ids = tokenizer.encode("a</s>", {.literal = {&all, 1}});
  CHECK(std::ranges::count(ids, 1) == 0);
  CHECK(tokenizer.decode(ids) == "a</s>");
}

TEST_CASE("WordPiece's tokens tile their text") {
  const Tokenizer tokenizer = toy("bert");
  const Tokens ids{0, *tokenizer.find("a"), *tokenizer.find("##b"), *tokenizer.find("."), 1};
  const Transcript transcript = tokenizer.transcribe(ids);
  CHECK(transcript.text == "<s> ab. </s>");
  CHECK(transcript.tokens == std::vector<std::string>{"<s>", " a", "b", ".", " </s>"});
  CHECK(transcript.offsets[2].begin == 5);
  CHECK(transcript.offsets[4].end == 12);
  CHECK(tokenizer.decode(std::span(ids).subspan(2, 1)) == "##b");
}

TEST_CASE("spaces are cleaned up as transformers does it, in a stream too") {
  const Tokenizer tokenizer = cleaning_letters();
  Tokens ids;
  for (const char letter : std::string("x_n't_,_x_'_x__._'s_'ve_"))
    ids.push_back(*tokenizer.find({&letter, 1}));
  CHECK(tokenizer.decode(ids) == "xn't, x'x .'s've ");

  std::mt19937 random(1);
  for (size_t round = 0; round < 500; ++round) {
    StreamDecoder stream(tokenizer, false);
    std::string streamed;
    for (TokenId& id : ids) {
      id = random() % 2 == 0 ? *tokenizer.find(random() % 2 == 0 ? "_" : "'") : 3 + random() % 11;
      streamed += stream.push(id);
    }
    CHECK(streamed + stream.finish() == tokenizer.decode(ids));
  }
}

TEST_CASE("a Precompiled table that points outside itself is refused") {
  const std::string table = toy_json("t5")["normalizer"]["precompiled_charsmap"];
  const std::string broken = GENERATE_COPY(as<std::string>(),
                                           "AAA=",                             // shorter than its size
                                           "AAAAAA==",                         // an empty trie
                                           "BAAAAAD8//8=",                     // a root with a far offset
                                           table.substr(0, 400),               // cut in the trie
                                           table.substr(0, table.size() - 16)  // cut in the replacements
  );
  CHECK_THROWS_WITH(with_table(broken).encode("Ａ ﬁ e\u0301\u00a0"),
                    mentions("precompiled_charsmap is damaged"));
  CHECK_THROWS_WITH(with_table("not base64!"), mentions("not base64"));
}

TEST_CASE("damaged tables of pieces give an error or ids of the vocabulary") {
  const Tokenizer original = toy(GENERATE("bert", "t5"));
  std::mt19937 random(1);
  for (size_t round = 0; round < 150; ++round) {
    std::vector<std::byte> block(original.tables().begin(), original.tables().end());
    // The pieces' sections are the last.
    for (size_t count = 0; count < 20; ++count)
      block[block.size() - 1 - random() % (block.size() / 2)] = static_cast<std::byte>(random());
    try {
      const Tokenizer damaged = Tokenizer::from_tables(block, nullptr);
      const Tokens ids = damaged.encode_input("Hello world, Ａ cafe\u0301 中", "the other aaaa").ids;
      CHECK(std::ranges::max(ids) < damaged.size());
    } catch (const Error&) {
      SUCCEED();
    }
  }
}

TEST_CASE("a malformed vocabulary of pieces is refused by its place") {
  const auto [name, patch, message] = GENERATE(table<std::string, std::string, std::string>({
      {"t5", R"({"model":{"vocab":[["a",-1],["b"]]}})", "entry 2 of the vocabulary"},
      {"t5", R"({"model":{"vocab":[[-1,"a"]]}})", "entry 1 of the vocabulary"},
      {"t5", R"({"model":{"vocab":[["a",-1,"b",-1]]}})", "entry 1 of the vocabulary"},
      {"t5", R"({"model":{"vocab":[]}})", "the vocabulary is empty"},
      {"t5", R"({"model":{"unk_id":9999}})", "model.unk_id"},
      {"t5", R"({"post_processor":{"pair":[{"Sequence":{"id":"A"}},{"Sequence":{"id":"A"}}]}})",
       "lacks the text B"},
      {"bert", R"({"post_processor":{"sep":["</s>",9999]}})", "id 9999"},
      {"bert", R"({"model":{"unk_token":"[UNK]"}})", "has no unknown token"},
  }));
  CHECK_THROWS_WITH(toy(name, patch).encode("🦙"), mentions(message));
}

}  // namespace
}  // namespace attn_run
