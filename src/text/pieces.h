// WordPiece and Unigram both ask which of the vocabulary's pieces start at a place in a word. A trie answers
// that. Its nodes are stored breadth first, so the children of each are neighbours, and one memchr finds an
// edge.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/token.h"

namespace attn_run::text {

// No search of the trie reads further.
inline constexpr size_t max_piece_bytes = 1024;

struct PieceNode {
  uint32_t first_child;  // they end where those of the next node begin
  TokenId token;         // that ends here; any id past the vocabulary, if none does
};

// Reads the trie in place, and checks what it reads.
struct PieceTrie {
  static constexpr uint32_t root = 0;
  static constexpr uint32_t no_node = UINT32_MAX;

  std::span<const PieceNode> nodes;  // and one more, where the last node's children end
  std::string_view labels;           // the byte that leads to each node

  uint32_t child(uint32_t node, char byte) const {
    if (node >= labels.size()) return no_node;
    const uint32_t first = nodes[node].first_child;
    const uint32_t end = nodes[node + 1].first_child;
    if (first >= end || end > labels.size()) return no_node;
    const auto* found = static_cast<const char*>(std::memchr(&labels[first], byte, end - first));
    return found != nullptr ? static_cast<uint32_t>(found - labels.data()) : no_node;
  }

  // Visits the token and the size of each way from `node` along the start of `text`, the shortest first.
  template <class Visit>
  void for_each_prefix(uint32_t node, std::string_view text, Visit visit) const {
    size_t size = 0;
    for (const char byte : text.substr(0, max_piece_bytes)) {
      node = child(node, byte);
      if (node == no_node) return;
      visit(nodes[node].token, ++size);
    }
  }
};

struct BuiltPieceTrie {
  std::vector<PieceNode> nodes;
  std::string labels;
};

// `pieces` has a spelling for each id, all different. An empty one is left out.
BuiltPieceTrie build_piece_trie(std::span<const std::string_view> pieces);

}  // namespace attn_run::text
