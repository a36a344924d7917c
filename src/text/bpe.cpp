#include "bpe.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run::text {
namespace {

constexpr size_t window_symbols = 256;
constexpr size_t max_word_bytes = 4'000'000'000;  // Its symbols are counted in 32 bits.

TokenId find_in_model(const Tables& tables, std::string_view spelling) {
  const TokenId id = tables.find(spelling);
  return tables.flags(id).in_model ? id : no_token;
}

}  // namespace

Alphabet::Alphabet(const Tables& tables) {
  for (char32_t code = 0; code < characters.size(); ++code) {
    characters[code] = find_in_model(tables, encode_character(static_cast<int32_t>(code)));
  }
  for (size_t byte = 0; byte < bytes.size(); ++byte) {
    bytes[byte] =
        tables.options().byte_fallback ? find_in_model(tables, fmt::format("<0x{:02X}>", byte)) : no_token;
  }
}

void BpeEncoder::encode(std::string_view word) {
  if (tables_.options().ignore_merges) {
    // A special token that gets this far was meant to stay text.
    const TokenId id = find_in_model(tables_, word);
    if (id != no_token && !tables_.flags(id).special) return ids_.push_back(id);
  }
  if (word.size() > max_word_bytes)
    fail("the text has a word past the limit of {}", format_size(max_word_bytes));
  split_into_symbols(word);
  merge_in_windows();
}

void BpeEncoder::split_into_symbols(std::string_view word) {
  const ModelOptions& options = tables_.options();
  symbols_.clear();
  symbols_.reserve(word.size());
  bool owes_unknown = false;
  const auto settle = [&] {
    if (std::exchange(owes_unknown, false)) symbols_.push_back(options.unknown);
  };
  while (!word.empty()) {
    const auto [code, size] = first_character(word);
    const std::string_view character = word.substr(0, size);
    word.remove_prefix(size);
    const TokenId id =
        code < byte_alphabet_end ? alphabet_.characters[code] : find_in_model(tables_, character);
    if (id != no_token) {
      settle();
      symbols_.push_back(id);
    } else if (alphabet_.has_bytes(character)) {
      for (const char byte : character) symbols_.push_back(alphabet_.bytes[static_cast<uint8_t>(byte)]);
    } else if (options.unknown != no_token) {
      if (!options.fuse_unknown) settle();
      owes_unknown = true;
    } else if (skipped_.empty()) {
      skipped_ = character;
    }
  }
  settle();
}

// A word can be a whole text, so it is merged a window at a time. That is exact, because a list of tokens is
// the encoding of its text if each neighbouring pair is the encoding of its own. A window reopens the last
// tokens so far. If the first of them comes out the same, its pair with the one before still holds;
// if not, twice as many are reopened.
void BpeEncoder::merge_in_windows() {
  starts_.clear();
  starts_.reserve(symbols_.size());
  size_t end = 0;
  size_t reopened = 0;
  while (reopened > 0 || end < symbols_.size()) {
    reopened = std::min(std::max<size_t>(2 * reopened, 2), starts_.size());
    const size_t kept = starts_.size() - reopened;
    const size_t begin = kept > 0 ? starts_[kept] : 0;
    // Advancing as far as it went back keeps the total work linear.
    end = std::min(end + std::max(window_symbols, end - begin), symbols_.size());
    merge({begin, end});
    if (kept > 0 && begin + nodes_[0].next != starts_[kept + 1]) continue;

    starts_.resize(kept);
    ids_.resize(ids_.size() - std::exchange(reopened, 0));
    for (uint32_t at = 0; at < nodes_.size(); at = nodes_[at].next) {
      starts_.push_back(static_cast<uint32_t>(begin + at));
      ids_.push_back(nodes_[at].token);
    }
  }
}

// Takes the lowest rank first, then the leftmost pair.
void BpeEncoder::merge(Range window) {
  const auto count = static_cast<uint32_t>(window.size());
  nodes_.resize(count);
  for (uint32_t at = 0; at < count; ++at) nodes_[at] = {symbols_[window.begin + at], at - 1, at + 1, nullptr};
  for (uint32_t at = 0; at < count; ++at) queue_merge(at);
  while (!queue_.empty()) {
    std::ranges::pop_heap(queue_, std::greater());
    const auto rank = static_cast<uint32_t>(queue_.back() >> 32);
    const auto at = static_cast<uint32_t>(queue_.back());
    queue_.pop_back();
    Node& node = nodes_[at];
    if (!node.merge || node.merge->value != rank) continue;  // The pair has changed since it was queued.

    Node& absorbed = nodes_[node.next];
    absorbed.merge = nullptr;
    node.token = node.merge->token;
    node.next = absorbed.next;
    if (node.next < count) nodes_[node.next].previous = at;
    queue_merge(at);
    if (at > 0) queue_merge(node.previous);
  }
}

void BpeEncoder::queue_merge(uint32_t at) {
  Node& node = nodes_[at];
  node.merge = node.next < nodes_.size() ? tables_.merge(node.token, nodes_[node.next].token) : nullptr;
  if (!node.merge) return;
  queue_.push_back(uint64_t{node.merge->value} << 32 | at);
  std::ranges::push_heap(queue_, std::greater());
}

}  // namespace attn_run::text
