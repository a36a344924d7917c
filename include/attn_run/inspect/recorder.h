#pragma once

#include <optional>
#include <string_view>

#include "attn_run/generate/runner.h"
#include "attn_run/inspect/attention_map.h"
#include "attn_run/inspect/head_set.h"
#include "attn_run/model/model.h"

namespace attn_run {

// Which rows of an attention matrix.
struct Queries {
  enum class Kind { all, last, generated, range };

  Kind kind = Kind::all;
  Range range;

  // "all", "last", "generated", "A" or "A-B"; anything else is a usage error.
  static Queries parse(std::string_view text);

  // Their positions in a sequence of `tokens`, cut to its end.
  Range in(size_t prompt_tokens, size_t tokens) const;
};

struct Selection {
  HeadSet heads;
  Queries queries;
  std::optional<Merge> merge;
  size_t top_keys = 0;
};

// A map with the selection alone, for a sequence of `tokens`.
AttentionMap outline_of(const Model& model, const Selection& selection, size_t prompt_tokens, size_t tokens);

// Keeps one sequence's queries and keys for the selected heads, which is linear in its length. Weights are
// recomputed from them on demand, by the attention kernel's own code.
class Recorder final : public Hook {
 public:
  // The sequence will have at most `most_tokens`. A usage error if it cannot reach the selected queries.
  Recorder(const Model& model, const Kernels& kernels, Selection selection, size_t prompt_tokens,
           size_t most_tokens);

  Watcher watcher();

  // The memory that it takes once the sequence has its most tokens.
  size_t most_bytes() const;

  // Once all of `token_ids` have run. The map is valid while the recorder is.
  AttentionMap map(std::span<const TokenId> token_ids) const;

  bool wants(Site site, size_t layer) const override;
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

 private:
  // What is kept of one layer.
  struct Kept {
    std::vector<size_t> kv_heads;
    Buffer keys;     // [page][kv head], as the cache has them
    Buffer queries;  // [slot][head][head_width]
  };

  size_t slot(size_t position) const;
  float* query(size_t layer, size_t index, size_t position) const;
  HeadCache keys(size_t layer, size_t kv_head) const;
  void weigh(size_t layer, size_t index, Range positions, Rows out) const;
  void merge(size_t layer, Range positions, Rows out) const;

  const Model& model_;
  const AttentionShape& shape_;
  const Kernels& kernels_;
  Selection selection_;
  size_t prompt_tokens_;
  Range kept_positions_;  // whose queries may be asked for
  size_t slots_;
  std::vector<Kept> kept_;
};

}  // namespace attn_run
