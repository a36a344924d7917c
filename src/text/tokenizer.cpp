#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "state.h"
#include "words.h"

namespace attn_run {
namespace {

// Where the parts of `literal` that are in `stretch` of `input` lie once the stretch is normalized.
std::vector<Range> normalized_ranges(std::span<const text::Step> normalizer, std::string_view input,
                                     Range stretch, std::span<const Range> literal) {
  // Normalizers act locally, so a little context tells how much each part adds to the length.
  constexpr size_t context_bytes = 16;
  size_t at = stretch.begin;
  size_t normalized_at = 0;
  const auto advance = [&](size_t to) {
    to = std::clamp(to, at, stretch.end);
    while (!text::is_boundary(input, to)) ++to;
    size_t from = at - std::min(context_bytes, at - stretch.begin);
    while (!text::is_boundary(input, from)) --from;
    const size_t before = text::normalize(normalizer, input.substr(from, at - from)).size();
    const size_t after = text::normalize(normalizer, input.substr(from, to - from)).size();
    at = to;
    return normalized_at = std::max(normalized_at + after, before) - before;
  };
  std::vector<Range> ranges;
  auto range = std::ranges::upper_bound(literal, stretch.begin, {}, &Range::end);
  for (; range != literal.end() && range->begin < stretch.end; ++range) {
    ranges.push_back({advance(range->begin), advance(range->end)});
  }
  return ranges;
}

void warn_of_skipping(const text::Decoding& decoding, std::string_view character) {
  const auto byte = decoding.byte_alphabet ? text::from_byte_alphabet(character) : std::nullopt;
  spdlog::warn("the vocabulary has no token for {}; it is skipped, as is anything else that has none",
               byte ? fmt::format("the byte 0x{:02X}", static_cast<uint8_t>(byte->front()))
                    : fmt::format("U+{:04X}", static_cast<uint32_t>(text::first_character(character).code)));
}

// How many tokens two texts keep, of the `room` that they overflow. The shorter is whole if it fits in half.
std::array<size_t, 2> share_room(size_t first, size_t second, size_t room) {
  const size_t shorter = std::min({first, second, room / 2});
  if (first > second) return {room - shorter, shorter};
  return {shorter, room - shorter};
}

}  // namespace

Tokenizer::State::State(Bytes block, std::shared_ptr<const void> block_owner)
    : owner(std::move(block_owner)), tables(block) {
  const auto is_stray = [&](text::FrameItem item) { return !item.is_text && item.id >= tables.size(); };
  if (std::ranges::any_of(input.frames.single, is_stray) ||
      std::ranges::any_of(input.frames.pair, is_stray) || (input.mask && *input.mask >= tables.size()) ||
      (rules.model.kind == text::WordModel::Kind::unigram && tables.scores().size() != tables.size() + 1)) {
    text::fail_damaged();
  }
}

Tokenizer Tokenizer::from_tables(Bytes tables, std::shared_ptr<const void> owner) {
  return Tokenizer(std::make_shared<const State>(tables, std::move(owner)));
}

Tokenizer Tokenizer::from_block(std::vector<std::byte> block) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(block));
  return from_tables(*owner, owner);
}

std::vector<TokenId> Tokenizer::encode(std::string_view input, const EncodeOptions& options) const {
  check_utf8(input);
  const text::Rules& rules = state_->rules;
  std::vector<TokenId> ids;
  ids.reserve(input.size() / 3);
  if (options.add_special) ids.assign(prefix().begin(), prefix().end());

  std::string skipped;
  const text::WordContext context{state_->tables, state_->alphabet, ids, skipped, !options.literal.empty()};
  text::WordEncoder words(context, rules.model, input.size());
  const text::PieceVisitor encode_word = [&](text::Piece word) { words.encode(word.text); };
  state_->raw_tokens.cut(input, options.literal, ids, [&](Range stretch) {
    std::vector<Range> literal;
    if (!state_->normalized_tokens.empty()) {
      literal = normalized_ranges(rules.normalizer, input, stretch, options.literal);
    }
    text::run_steps(rules.normalizer, text::Piece{input, true}.part(stretch), [&](text::Piece normalized) {
      state_->normalized_tokens.cut(normalized.text, literal, ids, [&](Range part) {
        text::run_steps(rules.pre_tokenizer, normalized.part(part), encode_word);
      });
    });
  });

  if (options.add_special) ids.insert(ids.end(), suffix().begin(), suffix().end());
  if (!skipped.empty() && !state_->warned_of_skipping.test_and_set())
    warn_of_skipping(rules.decoding, skipped);
  return ids;
}

std::vector<TokenId> Tokenizer::encode_continuation(std::string_view text, bool allow_special) const {
  const auto encode_bare = [&](std::string_view input) {
    const Range whole{0, input.size()};
    return encode(input, {.add_special = false, .literal = {&whole, allow_special ? 0U : 1U}});
  };
  // A line break takes the added space. Where it merges with the text, the text had better stand alone.
  std::vector<TokenId> ids = encode_bare("\n" + std::string(text));
  auto first = ids.end();
  for (std::string_view rest = text; !rest.empty(); --first) {
    if (first == ids.begin() || !rest.ends_with(bytes(first[-1]))) return encode_bare(text);
    rest.remove_suffix(bytes(first[-1]).size());
  }
  return {first, ids.end()};
}

EncodedInput Tokenizer::encode_input(std::string_view text, std::optional<std::string_view> pair,
                                     size_t max_tokens) const {
  const text::InputRules& rules = state_->input;
  const text::Frame& frame = pair ? rules.frames.pair : rules.frames.single;
  const size_t special = frame.size() - (pair ? 2 : 1);
  if (max_tokens < frame.size())
    fail("a limit of {} tokens leaves no room for {} beside {} special tokens", max_tokens,
         pair ? "two texts" : "a text", special);
  std::array<std::vector<TokenId>, 2> texts{encode(text, {.add_special = false})};
  if (pair) texts[1] = encode(*pair, {.add_special = false});
  const size_t total = texts[0].size() + texts[1].size();
  const size_t room = std::min(total, max_tokens - special);
  const std::array<size_t, 2> kept = share_room(texts[0].size(), texts[1].size(), room);

  EncodedInput input{.truncated = total - room};
  input.ids.reserve(room + special);
  for (const text::FrameItem& item : frame) {
    std::span<const TokenId> ids(&item.id, 1);
    if (item.is_text) {
      ids = texts[item.id];
      ids = rules.cuts_starts ? ids.last(kept[item.id]) : ids.first(kept[item.id]);
    }
    input.ids.insert(input.ids.end(), ids.begin(), ids.end());
    input.types.resize(input.ids.size(), item.type);
  }
  return input;
}

std::optional<TokenId> Tokenizer::mask_token() const { return state_->input.mask; }

Bytes Tokenizer::tables() const { return state_->tables.block(); }
std::span<const TokenId> Tokenizer::prefix() const { return state_->tables.prefix(); }
std::span<const TokenId> Tokenizer::suffix() const { return state_->tables.suffix(); }
size_t Tokenizer::size() const { return state_->tables.size(); }
std::string_view Tokenizer::bytes(TokenId id) const { return state_->tables.bytes(id); }
std::string_view Tokenizer::spelling(TokenId id) const { return state_->tables.spelling(id); }
bool Tokenizer::is_special(TokenId id) const { return state_->tables.flags(id).special; }

std::optional<TokenId> Tokenizer::find(std::string_view token) const {
  const TokenId id = state_->tables.find(token);
  return id == text::no_token ? std::nullopt : std::optional(id);
}

}  // namespace attn_run
