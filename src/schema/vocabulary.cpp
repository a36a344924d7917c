#include "vocabulary.h"

#include <algorithm>
#include <limits>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run::schema {
namespace {

constexpr float never = -std::numeric_limits<float>::infinity();
constexpr size_t max_token_bytes = 256;  // walk() recurses once for each

// A longer forced text goes through in parts.
constexpr size_t max_forced_bytes = 512;
constexpr uint32_t max_forced_commas = 8;

bool is_tail(char byte) { return (byte & 0xC0) == 0x80; }

// How many characters `bytes` begins inside a string, if it holds only what needs no escape.
std::optional<uint32_t> plain_length(std::string_view bytes) {
  uint32_t length = 0;
  Phase phase = Phase::text;
  for (const char byte : bytes) {
    length += phase == Phase::text;
    phase = next_in_string(phase, static_cast<uint8_t>(byte));
    if (phase == Phase::refused || phase == Phase::done || phase == Phase::escape) return std::nullopt;
  }
  return length > 0 ? std::optional(length) : std::nullopt;
}

std::optional<uint8_t> only_next_byte(const Parser& parser) {
  if (parser.complete()) return std::nullopt;
  std::optional<uint8_t> only;
  Parser probe = parser;
  for (unsigned byte = ' '; byte < 256; ++byte) {
    probe = parser;
    if (!probe.take(static_cast<uint8_t>(byte))) continue;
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
    const std::optional<uint32_t> length = plain_length(text);
    if (length && *length >= plain_.size()) plain_.resize(*length + 1);
    (length ? plain_[*length] : not_plain_).push_back(id);
  }
  std::ranges::sort(all_, {}, &Entry::bytes);
  for (const Entry& entry : all_) {
    const auto size = static_cast<uint32_t>(entry.bytes.size());
    longest_ = std::max(longest_, size);
    most_commas_ = std::max(most_commas_, static_cast<uint32_t>(std::ranges::count(entry.bytes, ',')));
    if (entry.bytes.find_first_of("\"\\") == std::string_view::npos) continue;
    quoting_.push_back(entry);
    longest_quoting_ = std::max(longest_quoting_, size);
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
  const auto check = [&](std::string_view text) {
    while (!text.empty()) {
      const std::string_view character(text.begin(), std::find_if_not(text.begin() + 1, text.end(), is_tail));
      text.remove_prefix(character.size());
      if (has_token(character)) continue;
      if (std::ranges::all_of(character, [&](const char& byte) { return has_token({&byte, 1}); })) continue;
      fail("the schema needs the character {}, which this model has no token for", printable(character));
    }
  };
  check("{}[]\",: -0123456789\\udc");
  for (const Shape& shape : grammar.shapes) check(shape.text);
}

uint64_t Vocabulary::signature(const Parser& parser, uint64_t seed) const {
  return parser.signature(seed, parser.room_for_text() ? longest_quoting_ : longest_,
                          most_commas_ + max_forced_commas);
}

// `entries` share their first `depth` bytes, which `parser` has taken. Adds the longer ones that it takes.
void Vocabulary::walk(Entries entries, size_t depth, const Parser& parser, NextTokens& next) {
  auto first = std::ranges::find_if(entries, [&](const Entry& entry) { return entry.bytes.size() > depth; });
  if (first == entries.end()) return;
  for (Parser probe = parser; first != entries.end(); probe = parser) {
    const char byte = first->bytes[depth];
    const Entries branch(first, std::partition_point(first, entries.end(), [&](const Entry& entry) {
                           return entry.bytes[depth] == byte;
                         }));
    first = branch.end();
    if (!probe.take(static_cast<uint8_t>(byte))) continue;
    for (const Entry& entry : branch) {
      if (entry.bytes.size() > depth + 1) break;
      (probe.assumed_a_key() ? next.if_key_is_new : next.allowed).push_back(entry.id);
    }
    walk(branch, depth + 1, probe, next);
  }
}

NextTokens Vocabulary::next_tokens(Parser parser) const {
  parser.assume_new_keys();
  NextTokens next = {.forced = forced_tokens(parser)};
  if (parser.room_for_text()) {
    walk(quoting_, 0, parser, next);
    if (!parser.keep_literals()) return next;  // which may be longer than the room for other text
  }
  walk(all_, 0, parser, next);
  return next;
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
  std::string_view rest = text;
  for (size_t index = 0; index < ids.size(); rest.remove_prefix(bytes(ids[index++]).size())) {
    NextTokens longer;
    walk(starting_with(rest), rest.size(), parser, longer);
    if (longer.allowed.empty() && longer.if_key_is_new.empty()) continue;
    ids.resize(index);
    break;
  }
  return ids;
}

void Vocabulary::keep_plain_text(std::span<float> logits, uint32_t room) const {
  if (room == 0) return std::fill(logits.begin(), logits.end(), never);
  for (const TokenId id : not_plain_) logits[id] = never;
  for (size_t length = size_t{room} + 1; length < plain_.size(); ++length) {
    for (const TokenId id : plain_[length]) logits[id] = never;
  }
}

}  // namespace attn_run::schema
