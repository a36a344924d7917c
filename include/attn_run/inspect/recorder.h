#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "attn_run/inspect/attention_map.h"
#include "attn_run/inspect/head_set.h"
#include "attn_run/model/hook.h"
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

// Keeps one sequence's queries and keys for the selected heads, which is linear in its length. Weights are
// recomputed from them on demand, by the attention kernel's own code. Make it with make_shared.
class Recorder final : public Hook, public std::enable_shared_from_this<Recorder> {
 public:
  // The sequence will have at most `most_tokens`. A usage error if it cannot reach the selected queries.
  Recorder(const Model& model, const Kernels& kernels, Selection selection, size_t prompt_tokens,
           size_t most_tokens);

  // A map with the selection alone, as if the sequence had its most tokens.
  const AttentionMap& outline() const { return outline_; }
  size_t most_tokens() const { return most_tokens_; }

  // The memory that it then takes, with the sequence's pages of the cache, which are shared with no other.
  size_t most_bytes() const;

  // Once all of `token_ids` have run. The map shares the recorder.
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

  Tokenizer tokenizer_;
  AttentionShape shape_;
  const Kernels& kernels_;
  Selection selection_;
  AttentionMap outline_;
  size_t most_tokens_;
  Range kept_positions_;  // whose queries may be asked for
  size_t slots_;
  std::vector<Kept> kept_;
};

}  // namespace attn_run
