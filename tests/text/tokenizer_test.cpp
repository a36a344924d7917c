// Expected ids and texts are those of the `tokenizers` library: see tools/record_tokenizers.py.
#include "attn_run/text/tokenizer.h"

#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "attn_run/base/error.h"
#include "attn_run/base/json.h"
#include "attn_run/base/utf8.h"
#include "support/catch.h"
#include "support/files.h"
#include "toys.h"

namespace attn_run {
namespace {

using Ids = std::vector<TokenId>;
using Strings = std::vector<std::string>;

// Keeps the log while it lives.
class CapturedLog {
 public:
  CapturedLog() {
    const auto sink = std::make_shared<spdlog::sinks::ostream_sink_st>(stream_);
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("captured", sink));
  }
  ~CapturedLog() { spdlog::set_default_logger(previous_); }

  std::string text() const { return stream_.str(); }

 private:
  std::shared_ptr<spdlog::logger> previous_ = spdlog::default_logger();
  std::ostringstream stream_;
};

// The toy's vocabulary as a converter would store it. The strings stay in `json`.
GgufVocabulary as_gguf(Json& json, const std::string& model, const std::string& pre) {
  using Type = GgufVocabulary::Type;
  GgufVocabulary gguf{.model = model, .pre = pre, .bos = 0, .eos = 1};
  for (const auto& [token, id] : json["model"]["vocab"].get_ref<const Json::object_t&>()) {
    gguf.tokens.push_back(token);
    gguf.types.push_back(id < 3 ? Type::control : token.starts_with("<0x") ? Type::byte : Type::normal);
  }
  for (Json& merge : json["model"]["merges"]) {
    merge = merge[0].get<std::string>() + " " + merge[1].get<std::string>();
    gguf.merges.push_back(merge.get_ref<const std::string&>());
  }
  return gguf;
}

void check_against_record(const Tokenizer& tokenizer, const std::string& name) {
  const CapturedLog quiet;
  const Json& variant = recorded().at("variants").at(name);
  for (size_t i = 0; i < recorded().at("samples").size(); ++i) {
    const auto sample = recorded().at("samples").at(i).get<std::string>();
    const auto ids = variant.at("ids").at(i).get<Ids>();
    const Json& decoded = variant.at("decoded").at(i);
    CAPTURE(name, sample);
    CHECK(tokenizer.encode(sample) == ids);
    CHECK(tokenizer.decode(ids) == (decoded.is_null() ? sample : decoded.get<std::string>()));
  }
}

Ids ids_of(const Tokenizer& tokenizer, const Strings& tokens) {
  Ids ids;
  for (const std::string& token : tokens) ids.push_back(tokenizer.find(token).value());
  return ids;
}

// What each id gives, and then what finish() does.
Strings stream(const Tokenizer& tokenizer, const Ids& ids, bool continues_text = false) {
  StreamDecoder decoder(tokenizer, continues_text);
  Strings pieces;
  for (const TokenId id : ids) pieces.push_back(decoder.push(id));
  pieces.push_back(decoder.finish());
  return pieces;
}

std::string random_text(std::mt19937& random) {
  const Strings parts = {" ", "  ",  "\n", "a", "ab",     "the", "'s",  "12",
                         ".", "<s>", "<",  "é", "\u0301", "歪",  "🦙"};
  std::string text;
  for (size_t count = random() % 40; count > 0; --count) text += parts[random() % parts.size()];
  return text;
}

TEST_CASE("every kind of tokenizer.json gives the recorded ids and text, also from a copy of its tables") {
  REQUIRE(recorded().at("variants").size() > 20);
  for (const auto& variant : recorded().at("variants").items()) {
    const Tokenizer tokenizer = toy(variant.key());
    check_against_record(tokenizer, variant.key());
    const std::vector copy(tokenizer.tables().begin(), tokenizer.tables().end());
    check_against_record(Tokenizer::from_tables(copy, nullptr), variant.key());
  }
}

TEST_CASE("a GGUF vocabulary gives the ids of the tokenizer.json that it came from") {
  const auto [name, pre] = GENERATE(table<std::string, std::string>(
      {{"gpt2", "gpt-2"}, {"smollm", "smollm"}, {"qwen", "qwen2"}, {"llama3", "llama-bpe"}}));
  Json json = toy_json(name);
  check_against_record(Tokenizer::from_gguf(as_gguf(json, "gpt2", pre)), name);
}

TEST_CASE("a scored GGUF vocabulary joins the best pair first, and the leftmost of equals") {
  using enum GgufVocabulary::Type;
  GgufVocabulary gguf{
      .model = "llama",
      .tokens = {"<unk>", "<s>", "▁", "a", "b", "c", "ab", "bc", "ca", "<0x0A>", "<b>", "[PAD]"},
      .types = {unknown, control, normal, normal, normal, normal, normal, normal, normal, byte, user_defined,
                unused},
      .scores = {0, 0, -9, -9, -9, -9, -2, -1, -2, 0, 0, 0},
      .bos = 1,
      .eos = 0};
  const Tokenizer tokenizer = Tokenizer::from_gguf(gguf);
  CHECK(tokenizer.encode("abc cab\n<b>ab?") == Ids{1, 2, 3, 7, 2, 8, 4, 9, 10, 2, 6, 0});
  CHECK(tokenizer.decode(Ids{2, 6, 9, 11, 10}) == "ab\n<b>");

  gguf.markers_strip = true;
  CHECK(Tokenizer::from_gguf(gguf).encode("<b>\n a<s>\n") == Ids{1, 10, 2, 3, 1, 2, 9});

  gguf.add_bos = gguf.add_space_prefix = false;
  gguf.add_eos = true;
  CHECK(Tokenizer::from_gguf(gguf).encode("ab") == Ids{6, 0});
  gguf.scores.pop_back();
  CHECK_THROWS_WITH(Tokenizer::from_gguf(gguf), mentions("scores has 11 entries"));
  CHECK_THROWS_WITH(Tokenizer::from_gguf({.model = "bert"}), mentions("\"bert\" is not supported"));
  CHECK_THROWS_WITH(Tokenizer::from_gguf({.model = "gpt2", .pre = "novel"}),
                    mentions("\"novel\" is not supported"));
}

TEST_CASE("what is not implemented, or is malformed, is refused by name") {
  const auto [patch, message] = GENERATE(table<std::string, std::string>({
      {R"({"normalizer":{"type":"Nmt"}})", "normalizer.type is \"Nmt\""},
      {R"({"pre_tokenizer":{"type":"Punctuation"}})", "pre_tokenizer.type is \"Punctuation\""},
      {R"({"post_processor":{"type":"Other"}})", "post_processor.type is \"Other\""},
      {R"({"decoder":{"type":"CTC"}})", "decoder.type is \"CTC\""},
      {R"({"model":{"type":"WordLevel"}})", "model.type is \"WordLevel\""},
      {R"({"model":{"dropout":0.1}})", "dropout"},
      {R"({"model":{"end_of_word_suffix":"</w>"}})", "end_of_word_suffix"},
      {R"({"model":{"fuse_unk":"yes"}})", "model.fuse_unk is \"yes\""},
      {R"({"model":{"merges":["a zebra"]}})", "needs the token \"zebra\""},
      {R"({"model":{"merges":[["a"]]}})", "merge 1 is not a pair"},
      {R"({"model":{"vocab":{"zebra":-1}}})", "\"zebra\" is not a whole number"},
      {R"({"model":{"vocab":{"zebra":4000000000}}})", "has id 4000000000"},
      {R"({"model":{"vocab":{"zebra":0}}})", "both have id 0"},
      {R"({"model":null})", "not a tokenizer.json"},
      {R"({"normalizer":{"type":"Replace","pattern":{"Regex":"[a"},"content":""}})", "pattern [a"},
  }));
  CHECK_THROWS_WITH(toy("gpt2", patch), mentions(message) && mentions("tokenizer.json: "));
}

TEST_CASE("a file with a BOM loads, and one that is cut short is an error") {
  const std::string content = toy_json("gpt2").dump(1);
  check_against_record(load("\xEF\xBB\xBF" + content), "gpt2");
  CHECK_THROWS_WITH(load(content.substr(0, content.find("\"merges\""))), mentions("not valid JSON"));
  CHECK_THROWS_WITH(load(""), mentions("not valid JSON"));
}

TEST_CASE("a byte without a token is skipped, with one warning") {
  const CapturedLog log;
  const Tokenizer tokenizer = toy("smollm");
  CHECK(tokenizer.encode("\x04x\x04") == ids_of(tokenizer, {"x"}));
  CHECK(tokenizer.encode("\x04").empty());
  CHECK_THAT(log.text(), mentions("0x04"));
  CHECK(std::ranges::count(log.text(), '\n') == 1);
}

TEST_CASE("the tokens that are added around a text can be listed and left out") {
  const Tokenizer gemma = toy("gemma");
  CHECK(std::ranges::equal(gemma.prefix(), ids_of(gemma, {"<s>"})));
  CHECK(std::ranges::equal(gemma.suffix(), ids_of(gemma, {"</s>"})));
  CHECK(gemma.encode("a", {.add_special = false}) == ids_of(gemma, {"a"}));
  CHECK(toy("qwen").prefix().empty());
}

TEST_CASE("a special token in a literal range stays text, however normalizing moves it") {
  const Tokenizer tokenizer = toy(GENERATE("gpt2", "pythia", "llama3", "llama2", "normalized specials"));
  const std::string before = "e\u0301 e\u0301 e\u0301 e\u0301 e\u0301 e\u0301 </s> ";
  const std::string message = "</s> e\u0301 e\u0301 e\u0301 </s>";
  const std::string text = before + message + " </s> </s>";
  // The second range holds only the last byte of the last token.
  const Range literal[] = {{before.size(), before.size() + message.size()}, {text.size() - 1, text.size()}};
  const Ids ids = tokenizer.encode(text, {.add_special = false, .literal = literal});
  CHECK(std::ranges::count(ids, tokenizer.find("</s>")) == 2);
  CHECK(tokenizer.is_special(ids.back()) == false);
}

TEST_CASE("an added token that is not special is found in a literal range, and is streamed") {
  const Tokenizer tokenizer = toy("added token flags");
  const Range literal[] = {{0, 7}};
  CHECK(tokenizer.encode("<think>", {.literal = literal}) == ids_of(tokenizer, {"<think>"}));
  CHECK(stream(tokenizer, ids_of(tokenizer, {"<s>", "<think>"})) == Strings{"", "<think>", ""});
}

TEST_CASE("streaming keeps a continuation's space, and holds back part of a character") {
  const Tokenizer tokenizer = toy("llama2");
  const Ids words = ids_of(tokenizer, {"▁Hello", "▁Hello", "<0x0A>"});
  CHECK(stream(tokenizer, words) == Strings{"Hello", " Hello", "\n", ""});
  CHECK(stream(tokenizer, words, true) == Strings{" Hello", " Hello", "\n", ""});
  CHECK(stream(tokenizer, ids_of(tokenizer, {"<0xF0>", "<0x9F>", "<0xA6>", "<0x99>"})) ==
        Strings{"", "", "", "🦙", ""});
  CHECK(stream(tokenizer, ids_of(tokenizer, {"<0xF0>", "<0x9F>"})) == Strings{"", "", "\uFFFD\uFFFD"});
  CHECK(stream(tokenizer, {static_cast<TokenId>(tokenizer.size())}) == Strings{"", ""});
}

TEST_CASE("a continuation gains no space, and its special tokens stay text") {
  const Tokenizer tokenizer = toy(GENERATE("llama2", "metaspace first", "prefix space", "gemma", "gpt2"));
  for (const std::string text : {" Hello", "Hello", "lo world"}) {
    std::string spelt;
    for (const TokenId id : tokenizer.encode_continuation(text)) spelt += tokenizer.bytes(id);
    CHECK(spelt == text);
  }
  CHECK(std::ranges::count(tokenizer.encode_continuation("a</s>"), tokenizer.find("</s>")) == 0);
}

TEST_CASE("a transcript shows stray bytes, and places each token in valid text") {
  const Tokenizer tokenizer = toy("gpt2");
  Ids ids = tokenizer.encode("<s>歪歪x");
  ids.erase(ids.end() - 2);
  const Transcript transcript = tokenizer.transcribe(ids);
  CHECK(transcript.text == "<s>歪\uFFFDx");
  CHECK(transcript.tokens == Strings{"<s>", "<0xE6>", "<0xAD>", "<0xAA>", "<0xE6>", "<0xAD>", "x"});
  std::vector<size_t> bounds;
  for (const Range range : transcript.offsets) bounds.insert(bounds.end(), {range.begin, range.end});
  CHECK(bounds == std::vector<size_t>{0, 3, 3, 4, 4, 5, 5, 6, 6, 9, 9, 9, 9, 10});
}

TEST_CASE("random texts and very long words decode to themselves") {
  const Tokenizer tokenizer = toy(GENERATE("gpt2", "smollm", "llama3", "gemma"));
  const auto round_trip = [&](const std::string& text) {
    return tokenizer.decode(tokenizer.encode(text, {.add_special = false}));
  };
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::string text = random_text(random);
    REQUIRE(round_trip(text) == text);
  }
  const std::string runs = std::string(200'000, 'a') + std::string(200'000, ' ') + std::string(200'000, '.');
  CHECK((round_trip(runs) == runs));
  CHECK_THROWS_WITH(tokenizer.encode("a\xE2"), mentions("not UTF-8"));
}

TEST_CASE("any ids give the same valid text, whether streamed, decoded or transcribed") {
  const Tokenizer tokenizer = toy(GENERATE("gpt2", "llama2", "metaspace first"));
  std::mt19937 random(2);
  for (int trial = 0; trial < 500; ++trial) {
    Ids ids(1 + random() % 12);
    for (TokenId& id : ids) id = 3 + random() % tokenizer.size();  // no special ones, and a few unknown
    const std::string text = tokenizer.decode(ids);
    std::string streamed;
    for (const std::string& piece : stream(tokenizer, ids)) {
      REQUIRE(valid_utf8_prefix(piece) == piece.size());
      streamed += piece;
    }
    REQUIRE(streamed == text);
    const Transcript transcript = tokenizer.transcribe(ids);
    REQUIRE(transcript.text == text);
    REQUIRE(transcript.offsets.back().end == text.size());
  }
}

TEST_CASE("a long word whose first pair depends on its far end is merged exactly") {
  // The ranks fall along a word of distinct characters, so pairs form from the right.
  constexpr size_t length = 1001;
  const auto character = [](size_t i) {
    return parse_json(fmt::format("\"\\u{:04x}\"", 0x4E00 + i)).get<std::string>();
  };
  Json model;
  std::string word;
  for (size_t i = length; i-- > 0;) {
    word.insert(0, character(i));
    model["vocab"][character(i)] = i;
    if (i + 1 == length) continue;
    model["vocab"][character(i) + character(i + 1)] = length + i;
    model["merges"].push_back(character(i) + " " + character(i + 1));
  }
  Ids expected = {0};
  for (TokenId i = 1; i < length; i += 2) expected.push_back(length + i);
  CHECK(load(Json{{"model", model}}.dump()).encode(word) == expected);
}

TEST_CASE("damaged tables give an error, or ids in the vocabulary and valid text") {
  const CapturedLog quiet;
  const Tokenizer original = toy(GENERATE("pythia", "llama2"));
  const Bytes tables = original.tables();
  CHECK_THROWS_WITH(Tokenizer::from_tables({}, nullptr), mentions("damaged"));
  CHECK_THROWS_WITH(Tokenizer::from_tables(tables.first(tables.size() - 1), nullptr), mentions("damaged"));

  std::mt19937 random(3);
  int opened = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::vector block(tables.begin(), tables.end());
    const size_t begin = random() % (trial % 3 == 0 ? 256 : block.size());
    const size_t end = std::min<size_t>(begin + (1 << random() % 14), block.size());
    for (size_t at = begin; at < end; ++at) block[at] = std::byte(trial % 2 == 0 ? random() : 0);
    try {
      const Tokenizer tokenizer = Tokenizer::from_tables(block, nullptr);
      const Ids ids = tokenizer.encode(random_text(random));
      REQUIRE(std::ranges::all_of(ids, [&](TokenId id) { return id < tokenizer.size(); }));
      const std::string text = tokenizer.decode(ids);
      REQUIRE(valid_utf8_prefix(text) == text.size());
      ++opened;
    } catch (const Error&) {
      continue;
    }
  }
  CHECK(opened > 200);
}

}  // namespace
}  // namespace attn_run
