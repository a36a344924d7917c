#include "tables.h"

#include "attn_run/base/error.h"

namespace attn_run::text {
namespace {

template <class T>
std::span<const T> array_at(Bytes block, Section section) {
  if (section.offset > block.size() || section.bytes > block.size() - section.offset) fail_damaged();
  const std::byte* start = block.data() + section.offset;
  if (reinterpret_cast<uintptr_t>(start) % alignof(T) != 0) fail_damaged();
  return {reinterpret_cast<const T*>(start), section.bytes / sizeof(T)};
}

std::string_view text_at(Bytes block, Section section) {
  const auto characters = array_at<char>(block, section);
  return {characters.data(), characters.size()};
}

}  // namespace

void fail_damaged() { fail("the tokenizer's tables are damaged. Convert the model again."); }

Tables::Tables(Bytes block) : block_(block) {
  const TablesHeader& header = array_at<TablesHeader>(block, {0, sizeof(TablesHeader)})[0];
  if (header.magic != TablesHeader::expected_magic) fail_damaged();
  if (std::ranges::any_of(header.spare, [](Section section) { return section.offset != 0; }))
    fail("the tokenizer was made by a newer attn-run. Upgrade attn-run, or convert the model again.");
  options_ = header.options;
  rules_ = text_at(block, header.rules);
  prefix_ = array_at<TokenId>(block, header.prefix);
  suffix_ = array_at<TokenId>(block, header.suffix);
  tokens_ = array_at<TokenRecord>(block, header.tokens);
  strings_ = text_at(block, header.strings);
  index_ = array_at<TokenId>(block, header.index);
  merges_ = array_at<PairSlot>(block, header.merges);
  trie_ = array_at<PairSlot>(block, header.trie);
  for (const PieceSections& more : array_at<PieceSections>(block, header.pieces)) {
    pieces_ = {array_at<PieceNode>(block, more.nodes), text_at(block, more.labels)};
    scores_ = array_at<double>(block, more.scores);
    character_map_ = text_at(block, more.character_map);
    if (pieces_.nodes.size() != pieces_.labels.size() + 1) fail_damaged();
  }

  const auto is_unknown = [&](TokenId id) { return id >= size(); };
  if (std::ranges::any_of(prefix_, is_unknown) || std::ranges::any_of(suffix_, is_unknown) ||
      (options_.unknown != no_token && is_unknown(options_.unknown))) {
    fail_damaged();
  }
}

std::string_view Tables::string(uint32_t begin, uint32_t end) const {
  return begin <= end && end <= strings_.size() ? strings_.substr(begin, end - begin) : std::string_view();
}

std::string_view Tables::spelling(TokenId id) const {
  return id < size() ? string(tokens_[id].spelling, tokens_[id].bytes) : std::string_view();
}

std::string_view Tables::bytes(TokenId id) const {
  return id < size() ? string(tokens_[id].bytes, tokens_[id].end) : std::string_view();
}

TokenId Tables::find(std::string_view spelled) const {
  const TokenId* slot =
      probe(index_, hash_text(spelled), [&](TokenId id) { return id >= size() || spelling(id) == spelled; });
  return slot && *slot < size() ? *slot : no_token;
}

}  // namespace attn_run::text
