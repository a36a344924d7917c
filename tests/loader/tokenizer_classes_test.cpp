// Vocabularies without rules, and the rules that transformers' classes give them.
#include "attn_run/base/input_file.h"
#include "model_copy.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

using Ids = std::vector<TokenId>;

// Saved on Windows. The empty line takes an id.
constexpr std::string_view word_pieces =
    "\xEF\xBB\xBF[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\ncafe\r\ncafé\r\nCafe\r\nCafé\r\n\r\n##s";

ModelText bert_text(std::string_view settings, std::string_view config = R"({"model_type": "distilbert"})") {
  const TempFolder folder;
  folder.write("config.json", config);
  folder.write("tokenizer_config.json", settings);
  folder.write("vocab.txt", word_pieces);
  return load_model_text(folder.path());
}

// Replaces tokenizer.json by the files that came before it.
void split_tokenizer(const ModelCopy& folder) {
  const Json model = read_json(folder / "tokenizer.json")["model"];
  std::string merges = "#version: 0.2\r\n";
  for (const Json& merge : model["merges"])
    merges += merge[0].get<std::string>() + " " + merge[1].get<std::string>() + "\r\n";
  folder.write("merges.txt", merges + "\r\n");
  folder.write("vocab.json", model["vocab"].dump());
  std::filesystem::remove(folder / "tokenizer.json");
}

}  // namespace

TEST_CASE("vocab.txt takes its case and accents from tokenizer_config.json") {
  const auto [settings, id] = GENERATE(table<std::string, TokenId>({
      {"{}", 5},
      {R"({"strip_accents": false})", 6},
      {R"({"do_lower_case": false, "strip_accents": true})", 7},
      {R"({"do_lower_case": false, "strip_accents": null})", 8},
  }));
  const Tokenizer tokenizer = bert_text(settings).tokenizer;
  CHECK(tokenizer.encode("Cafés [MASK] tea") == Ids{2, id, 10, 4, 1, 3});
  CHECK(tokenizer.mask_token() == 4U);
}

TEST_CASE("a class has its own separator and types in a pair, and may cut from the left") {
  const EncodedInput bert = bert_text("{}").tokenizer.encode_input("cafe", "cafes");
  CHECK(bert.ids == Ids{2, 5, 3, 5, 10, 3});
  CHECK(bert.types == std::vector<uint8_t>{0, 0, 0, 1, 1, 1});
  const Tokenizer mpnet = bert_text(R"({"tokenizer_class": "MPNetTokenizerFast", "cls_token": "[CLS]",
      "sep_token": "[SEP]", "truncation_side": "left"})")
                              .tokenizer;
  const EncodedInput input = mpnet.encode_input("cafe", "cafes", 6);
  CHECK(input.ids == Ids{2, 5, 3, 3, 10, 3});
  CHECK(input.types == std::vector<uint8_t>(6, 0));
}

TEST_CASE("an encoder's prompt is a whole text, and a continuation is another") {
  const PromptBuilder prompts = bert_text("{}").prompts;
  CHECK(prompts.build({"[CLS] [MASK]"}).ids == Ids{2, 2, 4, 3});
  const std::vector<std::string> endings{"cafes"};
  const Continuations both = prompts.continue_with({"cafe "}, endings);
  CHECK(both.prompt.ids == Ids{2, 5, 3});
  CHECK(both.endings == std::vector<Ids>{{2, 5, 10, 3}});
}

TEST_CASE("a vocabulary whose rules nothing names is refused") {
  CHECK_THROWS_WITH(bert_text("{}", R"({"model_type": "llama"})"), mentions("vocab.txt holds no rules"));
  CHECK_THROWS_WITH(bert_text(R"({"tokenizer_class": "BertJapaneseTokenizer"})"), mentions("holds no rules"));
}

TEST_CASE("a vocabulary with too many lines is refused before it is built") {
  const TempFolder folder;
  folder.write("config.json", R"({"model_type": "bert"})");
  folder.write("vocab.txt", std::string(2'000'001, '\n'));
  CHECK_THROWS_WITH(load_model_text(folder.path(), {}), mentions("more lines than the limit of 2,000,000"));
}

TEST_CASE("a tokenizer from another folder has the class of the model beside it") {
  const TempFolder folder;
  folder.write("config.json", R"({"model_type": "bert"})");
  folder.write("vocab.txt", word_pieces);
  LoadOptions options;
  options.tokenizer = folder.path();
  CHECK(load_model_text(fixture("llama"), options).tokenizer.encode("Café") == Ids{2, 5, 3});
}

TEST_CASE("vocab.json with merges.txt gives the ids of tokenizer.json") {
  const std::string text = "The cat's  here, é\n<|endoftext|>";
  const ModelCopy folder("gpt2");
  Ids expected = folder.load().tokenizer.encode(text);
  split_tokenizer(folder);
  folder.write("tokenizer_config.json", "{}");
  CHECK(folder.load().tokenizer.encode(text) == expected);

  std::string with_returns = read_bytes(folder / "merges.txt");
  std::erase(with_returns, '\n');
  folder.write("merges.txt", with_returns);
  CHECK(folder.load().tokenizer.encode(text) == expected);

  folder.write("tokenizer_config.json", R"({"add_bos_token": true})");
  expected.insert(expected.begin(), expected.back());
  CHECK(folder.load().tokenizer.encode(text) == expected);

  folder.write("merges.txt", "");
  CHECK_THROWS_WITH(folder.load(), mentions("merges.txt: expected a pair"));
  folder.write("vocab.json", R"(["a"])");
  CHECK_THROWS_WITH(folder.load(), mentions("vocab.json: "));
}
