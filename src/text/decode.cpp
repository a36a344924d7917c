#include <algorithm>
#include <utility>

#include "attn_run/base/utf8.h"
#include "state.h"

namespace attn_run {
namespace {

using text::Decoding;

constexpr std::string_view replacement_character = "\uFFFD";

// A token's bytes. Only the first token that has any is `at_start`.
std::string token_bytes(const Decoding& decoding, const Tokenizer& tokenizer, TokenId id, bool& at_start) {
  std::string bytes(tokenizer.bytes(id));
  if (bytes.empty() || !std::exchange(at_start, false)) return bytes;
  if (decoding.start == Decoding::Start::as_spelled) bytes = tokenizer.spelling(id);
  if (decoding.start == Decoding::Start::one_space && bytes[0] == ' ') bytes.erase(0, 1);
  if (decoding.start == Decoding::Start::first_token_spaces) std::erase(bytes, ' ');
  return bytes;
}

// `bytes` does not start with a whole character. Returns how many of its first bytes could begin one.
size_t unfinished_length(std::string_view bytes) {
  const auto could_begin = [&](size_t length) {
    // Some characters need a low second byte, and some a high one.
    return std::ranges::any_of(std::string_view("\x80\xBF"), [&](char filler) {
      return valid_utf8_prefix(std::string(bytes.substr(0, length)).append(3, filler)) > 0;
    });
  };
  size_t length = 0;
  while (length < bytes.size() && could_begin(length + 1)) ++length;
  return length;
}

// Appends `bytes` to `text`, with U+FFFD for what is not UTF-8, and returns how many it took: all, unless
// more may come and finish the last character. `ends` holds ordered offsets in `bytes`, and gets those in
// `text`.
size_t append_repaired(const Decoding& decoding, std::string_view bytes, bool more_may_come,
                       std::string& text, std::span<size_t> ends = {}) {
  size_t at = 0;
  auto end = ends.begin();
  while (true) {
    const size_t valid = valid_utf8_prefix(bytes.substr(at));
    for (; end != ends.end() && *end <= at + valid; ++end) *end = text.size() + std::max(*end, at) - at;
    text += bytes.substr(at, valid);
    at += valid;
    if (at == bytes.size()) return at;
    const size_t unfinished = unfinished_length(bytes.substr(at));
    if (more_may_come && at + unfinished == bytes.size()) return at;
    text += replacement_character;
    at += decoding.byte_tokens ? 1 : std::max<size_t>(unfinished, 1);
  }
}

std::string clean_up_spaces(std::string text) {
  for (const auto& [spaced, clean] : text::space_cleanups)
    text = text::Pattern::literal(std::string(spaced)).replace(text, clean);
  return text;
}

// How much of `text` is cleaned up in the same way whatever follows it. Each cleanup starts at a space, and
// can be unfinished only after these characters.
size_t settled_length(std::string_view text) {
  return std::min(text.find(' ', text.find_last_not_of(" 'nvr") + 1), text.size());
}

}  // namespace

std::string Tokenizer::decode(std::span<const TokenId> ids) const {
  const Decoding& decoding = state_->rules.decoding;
  std::string joined;
  bool at_start = true;
  for (const TokenId id : ids) joined += token_bytes(decoding, *this, id, at_start);
  std::string text;
  append_repaired(decoding, joined, false, text);
  return decoding.cleans_up_spaces ? clean_up_spaces(std::move(text)) : text;
}

Transcript Tokenizer::transcribe(std::span<const TokenId> ids) const {
  const Decoding& decoding = state_->rules.decoding;
  Transcript transcript;
  std::string joined;
  std::vector<size_t> ends;
  bool at_start = true;
  for (const TokenId id : ids) {
    const std::string token = token_bytes(decoding, *this, id, at_start);
    transcript.tokens.push_back(show_stray_bytes(token));
    joined += token;
    ends.push_back(joined.size());
  }
  append_repaired(decoding, joined, false, transcript.text, ends);
  size_t begin = 0;
  for (const size_t end : ends) transcript.offsets.push_back({std::exchange(begin, end), end});
  return transcript;
}

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, bool continues_text)
    : tokenizer_(tokenizer), at_start_(!continues_text) {}

std::string StreamDecoder::push(TokenId id) {
  if (tokenizer_.is_special(id)) return {};
  pending_ += token_bytes(tokenizer_.state_->rules.decoding, tokenizer_, id, at_start_);
  return take_text(false);
}

std::string StreamDecoder::finish() { return take_text(true); }

std::string StreamDecoder::take_text(bool at_end) {
  const Decoding& decoding = tokenizer_.state_->rules.decoding;
  pending_.erase(0, append_repaired(decoding, pending_, !at_end, held_));
  if (!decoding.cleans_up_spaces) return std::exchange(held_, {});
  std::string text = held_.substr(0, at_end ? held_.size() : settled_length(held_));
  held_.erase(0, text.size());
  return clean_up_spaces(std::move(text));
}

}  // namespace attn_run
