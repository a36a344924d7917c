#include "vocabulary.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run::schema {
namespace {

constexpr size_t max_token_bytes = 256;  // walk() recurses once for each

// A longer forced text goes through in parts.
constexpr size_t max_forced_bytes = 512;
constexpr uint32_t max_forced_commas = 8;

// What a walk does after a branch of the trie.
enum class Then { descend, skip, stop };

bool is_tail(char byte) { return (byte & 0xC0) == 0x80; }

void add_token(TokenSet& tokens, TokenId id) { tokens[id / 64] |= uint64_t{1} << id % 64; }
void remove_token(TokenSet& tokens, TokenId id) { tokens[id / 64] &= ~(uint64_t{1} << id % 64); }

// How many characters `bytes` begins inside a string, if it holds only what needs no escape, or else 0.
uint16_t text_length(std::string_view bytes) {
  uint16_t length = 0;
  Phase phase = Phase::text;
  for (const char byte : bytes) {
    length += phase == Phase::text;
    phase = next_in_string(phase, static_cast<uint8_t>(byte));
    if (phase == Phase::refused || phase == Phase::done || phase == Phase::escape) return 0;
  }
  return length;
}

std::optional<uint8_t> only_next_byte(const Parser& parser) {
  if (parser.complete()) return std::nullopt;
  std::optional<uint8_t> only;
  const ByteSet likely = parser.likely_bytes();
  Parser probe = parser;
  for (unsigned byte = 0; byte < 256; ++byte) {
    if (!likely[byte] || !(probe = parser).take(static_cast<uint8_t>(byte))) continue;
    if (only) return std::nullopt;
    only = static_cast<uint8_t>(byte);
  }
  return only;
}

// The whole characters that must come next.
std::string forced_text(Parser parser) {
  std::string text;
  for (uint32_t commas = 0; text.size() < max_forced_bytes && commas < max_forced_commas;) {
    const std::optional<uint8_t> byte = only_next_byte(parser);
    if (!byte) break;
    parser.take(*byte);
    text += static_cast<char>(*byte);
    commas += *byte == ',';
  }
  return text.substr(0, valid_utf8_prefix(text));
}

}  // namespace

Vocabulary::Vocabulary(Tokenizer tokenizer, size_t logit_count)
    : tokenizer_(std::move(tokenizer)), logit_count_(logit_count) {
  for (TokenId id = 0; id < logit_count; ++id) {
    const std::string_view text = bytes(id);
    if (!text.empty()) all_.push_back({text, id});
    text_lengths_.push_back(text_length(text));
  }
  std::ranges::sort(all_, {}, &Entry::bytes);
  std::string_view previous;
  for (const auto& [text, id] : all_) {
    const auto size = static_cast<uint16_t>(text.size());
    longest_ = std::max<uint32_t>(longest_, size);
    most_commas_ = std::max(most_commas_, static_cast<uint32_t>(std::ranges::count(text, ',')));
    if (text.find_first_of("\"\\") != std::string_view::npos) {
      quoting_.push_back({text, id});
      longest_quoting_ = std::max<uint32_t>(longest_quoting_, size);
      continue;
    }
    const auto shared = static_cast<uint16_t>(std::ranges::mismatch(text, previous).in1 - text.begin());
    plain_.push_back({static_cast<uint32_t>(plain_bytes_.size()), id, shared, size});
    plain_bytes_ += text.substr(shared);
    previous = text;
  }
}

std::string_view Vocabulary::bytes(TokenId id) const {
  if (id >= std::min(logit_count_, tokenizer_.size()) || tokenizer_.is_special(id)) return {};
  const std::string_view text = tokenizer_.bytes(id);
  return text.size() <= max_token_bytes ? text : std::string_view();
}

Vocabulary::Entries Vocabulary::starting_with(std::string_view prefix) const {
  return std::ranges::equal_range(all_, prefix, {},
                                  [&](const Entry& entry) { return entry.bytes.substr(0, prefix.size()); });
}

void Vocabulary::check_can_write(const Grammar& grammar) const {
  const auto has_token = [&](std::string_view text) {
    return std::ranges::binary_search(all_, text, {}, &Entry::bytes);
  };
  ByteSet single;
  for (unsigned byte = 0; byte < 256; ++byte)
    single[byte] = has_token(std::string(1, static_cast<char>(byte)));
  const auto check = [&](std::string_view text) {
    while (!text.empty()) {
      const std::string_view character(text.begin(), std::find_if_not(text.begin() + 1, text.end(), is_tail));
      text.remove_prefix(character.size());
      if (std::ranges::all_of(character, [&](char byte) { return single[static_cast<uint8_t>(byte)]; }))
        continue;
      if (has_token(character)) continue;
      fail("the schema needs the character {}, which this model has no token for", printable(character));
    }
  };
  for (const Shape& shape : grammar.shapes) {
    std::ranges::for_each(shape.literals, check);
    if (shape.kind == Shape::Kind::number) check("-0123456789");
    if (shape.kind == Shape::Kind::string || shape.is_container()) check("{}[]\",: -0123456789\\udc");
  }
}

// `entries` share their first `depth` bytes, which `parser` has taken. For each next byte that it takes,
// `visit` gets the entries that have it, how many of them end there, and the parser after it. Returns whether
// it stopped.
template <class Visit>
bool Vocabulary::walk(Entries entries, size_t depth, const Parser& parser, Visit visit) {
  auto first = std::ranges::find_if(entries, [&](const Entry& entry) { return entry.bytes.size() > depth; });
  if (first == entries.end()) return false;
  const ByteSet likely = entries.size() > 16 ? parser.likely_bytes() : ByteSet().set();
  for (Parser probe = parser; first != entries.end();) {
    const char byte = first->bytes[depth];
    const Entries branch(first, std::partition_point(first, entries.end(), [&](const Entry& entry) {
                           return entry.bytes[depth] == byte;
                         }));
    first = branch.end();
    if (!likely[static_cast<uint8_t>(byte)] || !(probe = parser).take(static_cast<uint8_t>(byte))) continue;
    const auto longer =
        std::ranges::find_if(branch, [&](const Entry& entry) { return entry.bytes.size() > depth + 1; });
    const Then then = visit(branch, static_cast<size_t>(longer - branch.begin()), probe);
    if (then == Then::stop || (then == Then::descend && walk(branch, depth + 1, probe, visit))) return true;
  }
  return false;
}

void Vocabulary::collect(Entries entries, const Parser& parser, NextTokens& next) {
  walk(entries, 0, parser, [&](Entries branch, size_t ended, const Parser& after) {
    for (const Entry& entry : branch.first(ended))
      (after.assumed() ? next.unless_repeat : next.allowed).push_back(entry.id);
    return Then::descend;
  });
}

std::shared_ptr<const NextTokens> Vocabulary::next_tokens(const Parser& parser, uint64_t grammar_hash) const {
  const uint64_t signature = parser.signature(grammar_hash, parser.is_in_text() ? longest_quoting_ : longest_,
                                              most_commas_ + max_forced_commas);
  return states_.find_or(signature, [&] {
    NextTokens next = find_next_tokens(parser);
    const size_t count = next.allowed.capacity() + next.unless_repeat.capacity() + next.forced.capacity();
    return std::pair(std::move(next), count * sizeof(TokenId));
  });
}

NextTokens Vocabulary::find_next_tokens(Parser parser) const {
  parser.assume_no_repeats();
  NextTokens next = {.forced = forced_tokens(parser)};
  if (parser.is_in_text()) {
    collect(quoting_, parser, next);
    if (!parser.keep_literals()) return next;
  }
  collect(all_, parser, next);
  return next;
}

TokenSet Vocabulary::find_plain_tokens(const Shape& shape, const Cursor& cursor) const {
  TokenSet tokens((logit_count_ + 63) / 64);
  if (shape.is_free_string()) {
    for (TokenId id = 0; id < logit_count_; ++id) {
      if (text_lengths_[id] > 0 && text_lengths_[id] <= shape.most - cursor.position) add_token(tokens, id);
    }
    return tokens;
  }
  std::array<Cursor, max_token_bytes + 1> after = {cursor};  // each byte of the latest token
  size_t taken = 0;
  for (const Plain& token : plain_) {
    if (token.shared > taken) continue;  // it has the byte that was refused
    for (taken = token.shared; taken < token.size; ++taken) {
      const auto byte = static_cast<uint8_t>(plain_bytes_[token.offset + taken - token.shared]);
      if (!advance(shape, after[taken + 1] = after[taken], byte, true)) break;
    }
    if (taken == token.size) add_token(tokens, token.id);
  }
  return tokens;
}

TokenSet Vocabulary::allowed(const Parser& parser, const NextTokens& next) const {
  TokenSet tokens((logit_count_ + 63) / 64);
  for (const Cursor& cursor : parser.cursors()) {
    if (cursor.phase != Phase::text) continue;
    const Shape& shape = parser.shape_of(cursor);
    const auto plain = plain_sets_.find_or(scalar_signature(shape, cursor, longest_), [&] {
      return std::pair(find_plain_tokens(shape, cursor), tokens.size() * sizeof(uint64_t));
    });
    std::ranges::transform(tokens, *plain, tokens.begin(), std::bit_or());
  }
  for (const TokenId id : next.allowed) add_token(tokens, id);
  Parser probe = parser;
  for (const TokenId id : next.unless_repeat) {
    if ((probe = parser).take(bytes(id)) && probe.can_finish()) add_token(tokens, id);
  }
  if (parser.may_repeat()) remove_repeats(parser, tokens);
  return tokens;
}

// Follows the tokens that go on like an earlier key or item, and removes those after which it must be one.
void Vocabulary::remove_repeats(const Parser& parser, TokenSet& tokens) const {
  walk(all_, 0, parser, [&](Entries branch, size_t /*ended*/, const Parser& after) {
    if (!after.may_repeat()) return Then::skip;
    if (after.can_finish()) return Then::descend;
    for (const Entry& entry : branch) remove_token(tokens, entry.id);
    return Then::skip;
  });
}

// The tokens of `text` as it would be split in the midst of other text, or none if they spell something else.
std::vector<TokenId> Vocabulary::split(std::string_view text) const {
  const std::vector<TokenId> ids = tokenizer_.encode_continuation(text);
  std::string spelt;
  for (const TokenId id : ids) {
    if (bytes(id).empty()) return {};
    spelt += bytes(id);
  }
  return spelt == text ? ids : std::vector<TokenId>();
}

std::vector<TokenId> Vocabulary::forced_tokens(Parser parser) const {
  const std::string text = forced_text(parser);
  if (text.empty()) return {};
  std::vector<TokenId> ids = split(text);
  parser.take(text);
  // Stop where the model could choose a token that reaches past the forced text.
  const auto until_a_token = [](Entries, size_t ended, const Parser&) {
    return ended > 0 ? Then::stop : Then::descend;
  };
  std::string_view rest = text;
  for (size_t index = 0; index < ids.size(); rest.remove_prefix(bytes(ids[index++]).size())) {
    if (!walk(starting_with(rest), rest.size(), parser, until_a_token)) continue;
    ids.resize(index);
    break;
  }
  return ids;
}

}  // namespace attn_run::schema
