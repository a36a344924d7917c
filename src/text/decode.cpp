#include <algorithm>
#include <utility>

#include "attn_run/base/utf8.h"
#include "state.h"

namespace attn_run {
namespace {

using text::Decoding;

constexpr std::string_view replacement_character = "\uFFFD";

// A token's bytes. Only the first token that has any is `at_start`.
std::string token_bytes(const Decoding& decoding, std::string_view token, bool& at_start) {
  std::string bytes(token);
  if (bytes.empty() || !std::exchange(at_start, false)) return bytes;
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

}  // namespace

std::string Tokenizer::decode(std::span<const TokenId> ids) const {
  const Decoding& decoding = state_->rules.decoding;
  std::string joined;
  bool at_start = true;
  for (const TokenId id : ids) joined += token_bytes(decoding, bytes(id), at_start);
  std::string text;
  append_repaired(decoding, joined, false, text);
  return text;
}

Transcript Tokenizer::transcribe(std::span<const TokenId> ids) const {
  const Decoding& decoding = state_->rules.decoding;
  Transcript transcript;
  std::string joined;
  std::vector<size_t> ends;
  bool at_start = true;
  for (const TokenId id : ids) {
    const std::string token = token_bytes(decoding, bytes(id), at_start);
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
  pending_ += token_bytes(tokenizer_.state_->rules.decoding, tokenizer_.bytes(id), at_start_);
  return take_text(false);
}

std::string StreamDecoder::finish() { return take_text(true); }

std::string StreamDecoder::take_text(bool at_end) {
  std::string text;
  pending_.erase(0, append_repaired(tokenizer_.state_->rules.decoding, pending_, !at_end, text));
  return text;
}

}  // namespace attn_run
