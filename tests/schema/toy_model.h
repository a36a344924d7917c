// A small vocabulary, and ways to drive a matcher over it.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/schema/schema.h"
#include "random_schema.h"
#include "schema/parser.h"
#include "support/catch.h"

namespace attn_run::test {

using Texts = std::vector<std::string>;

inline constexpr TokenId end_token = 256;
inline constexpr size_t padding = 3;  // logits that have no token

// Token n is byte n. Then come tokens that span JSON's own, and a space is put before every text.
inline Tokenizer make_tokenizer() {
  Texts tokens;
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  GgufVocabulary vocabulary = {.model = "llama", .types = {256, GgufVocabulary::Type::byte}};
  tokens.push_back("</s>");
  vocabulary.types.push_back(GgufVocabulary::Type::control);
  for (const char* token : {"▁",
                            "{",
                            "\"",
                            ":",
                            ",",
                            "n",
                            "a",
                            "m",
                            "e",
                            "b",
                            "{\"",
                            "\":",
                            "\":\"",
                            "\",",
                            "▁\"",
                            "na",
                            "me",
                            "name",
                            "ab",
                            "abab",
                            "\",\"",
                            "\"}",
                            "\"]",
                            "},",
                            "}]}",
                            "[[",
                            "\"\"",
                            "a\"",
                            "ab\":",
                            "12",
                            "007",
                            "1,1,1,",
                            "-1",
                            "e9",
                            "true",
                            "é",
                            "歪歪",
                            "\\n",
                            "\\u",
                            "\\ud8",
                            "\\\"",
                            "▁▁",
                            ",▁",
                            "\"a\":1",
                            "\":1,\"a\"",
                            "abab\",",
                            "ababababababab",
                            "}"}) {
    tokens.push_back(token);
  }
  vocabulary.tokens = {tokens.begin(), tokens.end()};
  vocabulary.types.resize(tokens.size(), GgufVocabulary::Type::normal);
  vocabulary.scores.resize(tokens.size());
  return Tokenizer::from_gguf(vocabulary);
}

struct Model {
  Tokenizer tokenizer = make_tokenizer();
  SchemaCompiler compiler{tokenizer, tokenizer.size() + padding};

  SchemaMatcher start(std::string_view schema) const {
    return SchemaMatcher(compiler.compile(parse_json(schema)));
  }

  std::vector<TokenId> allowed(const SchemaMatcher& matcher) const {
    std::vector<float> logits(tokenizer.size() + padding, 1.5f);
    matcher.mask(logits);
    std::vector<TokenId> ids;
    for (TokenId id = 0; id < logits.size(); ++id) {
      if (logits[id] != -INFINITY) ids.push_back(id);
    }
    return ids;
  }

  // Goes on for as long as the mask lets each byte through.
  bool feed(SchemaMatcher& matcher, std::string_view text) const {
    for (const char byte : text) {
      if (!std::ranges::binary_search(allowed(matcher), static_cast<uint8_t>(byte))) return false;
      matcher.accept(static_cast<uint8_t>(byte));
    }
    return true;
  }

  bool can_write(SchemaMatcher matcher, std::string_view text) const {
    return feed(matcher, text) && matcher.complete();
  }
  bool can_write(std::string_view schema, std::string_view text) const {
    return can_write(start(schema), text);
  }

  // The bytes that may follow `text`.
  std::string bytes_after(std::string_view schema, std::string_view text) const {
    SchemaMatcher matcher = start(schema);
    REQUIRE(feed(matcher, text));
    std::string bytes;
    for (const TokenId id : allowed(matcher)) {
      if (id < end_token) bytes += static_cast<char>(id);
    }
    return bytes;
  }

  void check(std::string_view schema, const Texts& valid, const Texts& invalid) const {
    for (const Texts* texts : {&valid, &invalid}) {
      for (const std::string& text : *texts) {
        INFO(schema << " on " << printable(text));
        CHECK(can_write(schema, text) == (texts == &valid));
      }
    }
  }

  Texts forced_after(std::string_view schema, std::string_view text) const {
    SchemaMatcher matcher = start(schema);
    REQUIRE(feed(matcher, text));
    Texts pieces;
    for (const TokenId id : matcher.forced()) pieces.emplace_back(tokenizer.bytes(id));
    return pieces;
  }

  // What the mask should leave, found token by token with no cache.
  std::vector<TokenId> taken_by(const schema::Parser& parser) const {
    std::vector<TokenId> ids;
    for (TokenId id = 0; id < tokenizer.size(); ++id) {
      schema::Parser after = parser;
      if (id != end_token && after.take(tokenizer.bytes(id)) && after.can_finish()) ids.push_back(id);
    }
    return ids;
  }

  // Chooses at random, and leans more and more to what closes a value. Nothing, if that takes too long.
  std::optional<std::string> write(const Json& schema, Dice& dice) const {
    SchemaMatcher matcher(compiler.compile(schema));
    const schema::Grammar grammar = schema::build_grammar(schema);
    schema::Parser parser(grammar);
    std::string text;
    for (int step = 0; step < 400; ++step) {
      const std::vector<TokenId> ids = allowed(matcher);
      if (ids != taken_by(parser)) FAIL("a wrong mask after " << printable(text));
      if (ids.empty() != matcher.finished()) FAIL("a dead end after " << printable(text));
      if (matcher.complete() && (ids.empty() || dice.one_in(3))) return text;
      std::vector<TokenId> next = matcher.forced();
      if (next.empty()) next = {choose(ids, dice, step)};
      for (const TokenId id : next) {
        matcher.accept(id);
        parser.take(tokenizer.bytes(id));
        text += tokenizer.bytes(id);
      }
    }
    return std::nullopt;
  }

  TokenId choose(const std::vector<TokenId>& ids, Dice& dice, int step) const {
    for (const TokenId closer : {U'}', U']', U'"'}) {
      if (dice.below(100) < step && std::ranges::binary_search(ids, closer)) return closer;
    }
    const size_t long_tokens = static_cast<size_t>(ids.end() - std::ranges::upper_bound(ids, end_token));
    return ids[ids.size() - 1 -
               static_cast<size_t>(dice.below(long_tokens && dice.one_in(2) ? long_tokens : ids.size()))];
  }
};

}  // namespace attn_run::test
