#include "table_builder.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "rules.h"

namespace attn_run::text {
namespace {

static_assert(std::endian::native == std::endian::little);

// How far ids may run past the number of tokens.
constexpr size_t max_unused_ids = size_t{1} << 18;

std::string shown(std::string_view token) { return '"' + printable(token.substr(0, 60)) + '"'; }

template <class Slot>
Slot& checked(Slot* slot) {
  if (!slot) fail("too many of the vocabulary's entries share one hash");
  return *slot;
}

// The byte of a token such as <0x0A>.
std::optional<char> byte_named(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  return as_number<uint8_t>(token.substr(3, 2), 16);
}

std::string decode_token(const Decoding& decoding, std::string token) {
  if (token.empty()) return token;
  if (decoding.joins_with_spaces) {
    const auto& prefix = decoding.inner_prefix;
    token = prefix && token.starts_with(*prefix) ? token.substr(prefix->size()) : " " + token;
  }
  for (const Replace& replace : decoding.replacements)
    token = replace.pattern.replace(token, replace.content);
  if (const auto byte = byte_named(token); byte && decoding.byte_tokens) return {*byte};
  return decoding.byte_alphabet ? from_byte_alphabet(token).value_or(token) : token;
}

std::vector<PairSlot> hash_merges(std::span<const PairSlot> merges) {
  std::vector<PairSlot> slots(merges.size() * 7 / 4 + 1);
  for (const PairSlot& merge : merges) checked(probe_pair(std::span(slots), merge.left, merge.right)) = merge;
  return slots;
}

struct TrieEntry {
  std::string text;
  uint32_t root;
  TokenId id;
};

std::vector<PairSlot> build_trie(std::span<const TrieEntry> tokens) {
  size_t bytes = 0;
  for (const TrieEntry& token : tokens) {
    if (token.text.size() > max_added_token_bytes) {
      fail("the added token {} is longer than the limit of {} bytes", shown(token.text),
           max_added_token_bytes);
    }
    bytes += token.text.size();
  }
  std::vector<PairSlot> slots(2 * bytes);
  uint32_t last_node = normalized_root;
  for (const TrieEntry& token : tokens) {
    uint32_t node = token.root;
    for (size_t at = 0; at < token.text.size(); ++at) {
      const auto byte = static_cast<uint8_t>(token.text[at]);
      PairSlot& edge = checked(probe_pair(std::span(slots), node, byte));
      if (edge.left == no_token) edge = {node, byte, ++last_node};
      if (at + 1 == token.text.size()) edge.token = token.id;
      node = edge.value;
    }
  }
  return slots;
}

template <class Array>
Section append(std::vector<std::byte>& block, const Array& array) {
  const Bytes bytes = std::as_bytes(std::span(array));
  const Section section{round_up(block.size(), 64), bytes.size()};
  block.resize(section.offset);
  block.insert(block.end(), bytes.begin(), bytes.end());
  return section;
}

}  // namespace

TokenId& TableBuilder::index_slot(std::string_view spelling) {
  return checked(probe(std::span(index_), hash_text(spelling),
                       [&](TokenId id) { return id == no_token || tokens_[id].spelling == spelling; }));
}

TokenId TableBuilder::find(std::string_view spelling) { return index_slot(spelling); }

void TableBuilder::set_token(uint64_t id, std::string_view spelling, TokenFlags flags) {
  if (id >= capacity_ + max_unused_ids) {
    fail("the token {} has id {}, but there are only {} tokens", shown(spelling), id, with_commas(capacity_));
  }
  if (id >= tokens_.size()) tokens_.resize(id + 1);
  if (spelling.empty()) return;
  if (!tokens_[id].spelling.empty() && tokens_[id].spelling != spelling) {
    fail("the tokens {} and {} both have id {}", shown(tokens_[id].spelling), shown(spelling), id);
  }
  if (valid_utf8_prefix(spelling) < spelling.size()) fail("the token {} is not UTF-8", shown(spelling));
  flags.in_model |= tokens_[id].flags.in_model;
  tokens_[id] = {spelling, flags};
  index_slot(spelling) = static_cast<TokenId>(id);
}

void TableBuilder::add_merge(TokenId left, TokenId right, TokenId merged, uint32_t rank) {
  merges_.push_back({left, right, rank, merged});
}

void TableBuilder::add_merge(std::string_view left, std::string_view right) {
  const auto id_of = [&](std::string_view token) {
    const TokenId id = find(token);
    if (id == no_token) {
      fail("the merge of {} and {} needs the token {}, which the vocabulary lacks", shown(left), shown(right),
           shown(token));
    }
    return id;
  };
  const auto rank = static_cast<uint32_t>(merges_.size());
  merges_.push_back({id_of(left), id_of(right), rank, id_of(std::string(left).append(right))});
}

void TableBuilder::add_merge(std::string_view pair) {
  const size_t space = pair.find(' ', 1);
  if (space == std::string_view::npos)
    fail("the merge {} is not two tokens with a space between", shown(pair));
  add_merge(pair.substr(0, space), pair.substr(space + 1));
}

Section TableBuilder::append_pieces(std::vector<std::byte>& block, bool needs_trie) {
  std::vector<std::string_view> pieces(needs_trie ? size() : 0);
  for (const TokenId id : index_) {  // Of a token that is listed twice, the index has the later id.
    if (id >= pieces.size() || !tokens_[id].flags.in_model) continue;
    pieces[id] = tokens_[id].spelling;
    if (pieces[id].size() > max_piece_bytes)
      fail("the token {} is longer than the limit of {} bytes", shown(pieces[id]), max_piece_bytes);
  }
  if (!scores.empty()) {
    constexpr double unknown_penalty = 10;  // SentencePiece's
    const double unknown = std::ranges::min(scores) - unknown_penalty;
    scores.resize(size() + 1, unknown);
  }
  const BuiltPieceTrie trie = build_piece_trie(pieces);
  const std::array sections{PieceSections{append(block, trie.nodes), append(block, trie.labels),
                                          append(block, scores), append(block, character_map)}};
  return append(block, sections);
}

std::vector<std::byte> TableBuilder::finish(std::string_view rules) {
  for (const auto* ids : {&prefix, &suffix}) {
    for (const TokenId id : *ids) {
      if (id >= tokens_.size()) fail("id {} is to be added to every text, but the vocabulary lacks it", id);
    }
  }
  const Rules parsed = parse_rules(rules, character_map);
  std::vector<TokenRecord> records;
  records.reserve(tokens_.size());
  std::string strings;
  const auto add_string = [&](std::string_view text) {
    if ((strings += text).size() > UINT32_MAX) fail("the tokens are longer than the limit of 4 GB in all");
    return static_cast<uint32_t>(strings.size());
  };
  std::vector<TrieEntry> added;
  for (const auto& [spelling, flags] : tokens_) {
    const std::string text =
        flags.normalized ? normalize(parsed.normalizer, spelling) : std::string(spelling);
    if (flags.added) {
      added.push_back(
          {text, flags.normalized ? normalized_root : raw_root, static_cast<TokenId>(records.size())});
    }
    records.push_back(
        {add_string(""), add_string(spelling), add_string(decode_token(parsed.decoding, text)), flags});
  }

  std::vector<std::byte> block(sizeof(TablesHeader));
  TablesHeader header{.options = options,
                      .rules = append(block, rules),
                      .prefix = append(block, prefix),
                      .suffix = append(block, suffix),
                      .tokens = append(block, records),
                      .strings = append(block, strings),
                      .index = append(block, index_),
                      .merges = append(block, hash_merges(merges_)),
                      .trie = append(block, build_trie(added))};
  const bool needs_trie = parsed.model.kind != WordModel::Kind::bpe;
  if (needs_trie || !character_map.empty()) header.pieces = append_pieces(block, needs_trie);
  std::memcpy(block.data(), &header, sizeof(header));
  return block;
}

}  // namespace attn_run::text
