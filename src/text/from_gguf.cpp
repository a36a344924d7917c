// A GGUF file only names its rules, so they are spelt out here as a tokenizer.json would have them.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/text/tokenizer.h"
#include "dialects.h"
#include "table_builder.h"
#include "unicode.h"

namespace attn_run {
namespace text {
namespace {

using Type = GgufVocabulary::Type;

const Dialect& dialect_of(const GgufVocabulary& vocabulary) {
  if (!vocabulary.pre.empty() && vocabulary.pre != "default") return dialect_named(vocabulary.pre);
  spdlog::warn("the GGUF file does not say how its tokenizer splits words, so GPT-2's way is assumed");
  return dialect_named("gpt-2");
}

std::string sentence_piece_rules(bool add_space_prefix) {
  return fmt::format(
      R"({{"normalizer":{{"type":"Sequence","normalizers":[{})"
      R"({{"type":"Replace","pattern":{{"String":" "}},"content":"▁"}}]}},)"
      R"("decoder":{{"type":"Sequence","decoders":[)"
      R"({{"type":"Replace","pattern":{{"String":"▁"}},"content":" "}},{{"type":"ByteFallback"}},)"
      R"({{"type":"Fuse"}},{{"type":"Strip","content":" ","start":{:d},"stop":0}}]}}}})",
      add_space_prefix ? R"({"type":"Prepend","prepend":"▁"},)" : "", add_space_prefix);
}

Type type_of(const GgufVocabulary& vocabulary, TokenId id) {
  return vocabulary.types.empty() ? Type::normal : vocabulary.types[id];
}

void check_count(const GgufVocabulary& vocabulary, std::string_view key, size_t count) {
  if (count == vocabulary.tokens.size()) return;
  fail("tokenizer.ggml.{} has {} entries, but there are {} tokens", key, with_commas(count),
       with_commas(vocabulary.tokens.size()));
}

void add_tokens(const GgufVocabulary& vocabulary, TableBuilder& builder) {
  constexpr std::string_view unstripped[] = {"<unk>", "<s>", "<|endoftext|>", "<|endofprompt|>"};
  if (vocabulary.tokens.empty()) fail("tokenizer.ggml.tokens is missing or empty");
  if (!vocabulary.types.empty()) check_count(vocabulary, "token_type", vocabulary.types.size());
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    const Type type = type_of(vocabulary, id);
    const bool special = type == Type::control || type == Type::unknown;
    const bool added = special || type == Type::user_defined;
    const bool strips =
        vocabulary.markers_strip && added && std::ranges::count(unstripped, vocabulary.tokens[id]) == 0;
    // Unused tokens only pad the vocabulary to the embedding's size.
    builder.set_token(id, type == Type::unused ? "" : vocabulary.tokens[id],
                      {.in_model = true, .added = added, .special = special, .rstrip = strips});
    if (type == Type::unknown) builder.options.unknown = id;
  }
}

// SentencePiece joins the pair that makes the token with the best score. So every way to cut a token in two
// is a merge, and equal scores rank equally.
void add_scored_merges(const GgufVocabulary& vocabulary, TableBuilder& builder) {
  constexpr size_t max_token_bytes = 512;  // Cutting a token everywhere takes quadratic time.
  check_count(vocabulary, "scores", vocabulary.scores.size());
  std::vector<float> best_first = vocabulary.scores;
  if (std::ranges::any_of(best_first, [](float score) { return std::isnan(score); })) {
    fail("tokenizer.ggml.scores holds a value that is not a number");
  }
  std::ranges::sort(best_first, std::greater());
  for (TokenId id = 0; id < vocabulary.tokens.size(); ++id) {
    if (type_of(vocabulary, id) != Type::normal) continue;
    const std::string_view token = vocabulary.tokens[id];
    if (token.size() > max_token_bytes)
      fail("token {} is longer than the limit of {} bytes", id, max_token_bytes);
    const auto rank =
        std::ranges::lower_bound(best_first, vocabulary.scores[id], std::greater()) - best_first.begin();
    for (size_t cut = 1; cut < token.size(); ++cut) {
      const TokenId left = is_boundary(token, cut) ? builder.find(token.substr(0, cut)) : no_token;
      const TokenId right = left != no_token ? builder.find(token.substr(cut)) : no_token;
      if (right != no_token) builder.add_merge(left, right, id, static_cast<uint32_t>(rank));
    }
  }
}

std::vector<std::byte> build_tables(const GgufVocabulary& vocabulary) {
  const bool scored = vocabulary.model == "llama";
  if (!scored && vocabulary.model != "gpt2") {
    fail("tokenizer.ggml.model \"{}\" is not supported. These are: gpt2, llama.",
         printable(vocabulary.model.substr(0, 60)));
  }
  const Dialect dialect = scored ? Dialect{.add_bos = true} : dialect_of(vocabulary);
  TableBuilder builder(vocabulary.tokens.size());
  builder.options = {.fuse_unknown = scored, .byte_fallback = scored, .ignore_merges = dialect.ignore_merges};
  add_tokens(vocabulary, builder);
  if (vocabulary.bos && vocabulary.add_bos.value_or(dialect.add_bos)) builder.prefix = {*vocabulary.bos};
  if (vocabulary.eos && vocabulary.add_eos.value_or(false)) builder.suffix = {*vocabulary.eos};
  if (scored) {
    add_scored_merges(vocabulary, builder);
    return builder.finish(sentence_piece_rules(vocabulary.add_space_prefix.value_or(true)));
  }
  if (vocabulary.merges.empty()) fail("tokenizer.ggml.merges is missing or empty");
  for (const std::string_view merge : vocabulary.merges) builder.add_merge(merge);
  return builder.finish(byte_level_rules(dialect));
}

}  // namespace
}  // namespace text

Tokenizer Tokenizer::from_gguf(const GgufVocabulary& vocabulary) {
  return from_block(text::build_tables(vocabulary));
}

}  // namespace attn_run
