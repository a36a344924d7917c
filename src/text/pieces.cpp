#include "pieces.h"

#include <algorithm>

#include "tables.h"

namespace attn_run::text {

BuiltPieceTrie build_piece_trie(std::span<const std::string_view> pieces) {
  // The pieces under a node are a run of `order`: each is an id, under the byte that it is sorted by next.
  struct Run {
    uint32_t begin, end, depth;
  };
  std::vector<uint64_t> order;
  for (size_t id = 0; id < pieces.size(); ++id) {
    if (!pieces[id].empty()) order.push_back(id);
  }
  std::vector<Run> runs{{0, static_cast<uint32_t>(order.size()), 0}};
  BuiltPieceTrie trie{{}, std::string(1, '\0')};
  for (size_t node = 0; node < runs.size(); ++node) {
    auto [at, end, depth] = runs[node];
    const auto run = std::span(order).subspan(at, end - at);
    for (uint64_t& entry : run) {
      const auto id = static_cast<TokenId>(entry);
      const uint64_t next = depth < pieces[id].size() ? static_cast<uint8_t>(pieces[id][depth]) + 1 : 0;
      entry = next << 32 | id;
    }
    std::ranges::sort(run);
    const bool ends_here = at < end && order[at] >> 32 == 0;
    trie.nodes.push_back(
        {static_cast<uint32_t>(runs.size()), ends_here ? static_cast<TokenId>(order[at++]) : no_token});
    while (at < end) {
      const uint32_t begin = at;
      while (at < end && order[at] >> 32 == order[begin] >> 32) ++at;
      runs.push_back({begin, at, depth + 1});
      trie.labels += static_cast<char>((order[begin] >> 32) - 1);
    }
  }
  trie.nodes.push_back({static_cast<uint32_t>(runs.size()), no_token});
  return trie;
}

}  // namespace attn_run::text
