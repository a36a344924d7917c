#pragma once

#include <memory>
#include <vector>

#include "attn_run/inspect/recorder.h"

namespace attn_run {

// A Recorder's queries and keys of one kind of attention. Make it with make_shared.
class Recording final : public Hook, public std::enable_shared_from_this<Recording> {
 public:
  // The selection has a kind.
  Recording(const Model& model, const Kernels& kernels, Selection selection, const Extent& extent);

  const AttentionMap& outline() const { return outline_; }
  size_t most_tokens() const { return most_tokens_; }
  size_t bytes() const;
  AttentionMap map(std::span<const TokenId> decoder_ids) const;

  bool wants(Site site, size_t layer) const override;
  // Cross-attention comes after the point where the last layer drops rows.
  bool wants_every_row() const override { return is_cross() && !selection_.heads.back().empty(); }
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

 private:
  // What is kept of one layer.
  struct Kept {
    std::vector<size_t> kv_heads;
    Buffer keys;     // [page][kv head], as the cache has them
    Buffer queries;  // [slot][head][head_width]
  };

  bool is_cross() const { return outline_.kind == AttentionKind::cross; }
  Site query_site() const { return is_cross() ? Site::cross_q : Site::q; }
  Site key_site() const { return is_cross() ? Site::cross_k : Site::k; }
  // How many keys the rows before `end` see between them.
  size_t keys_before(size_t end) const { return source_length_ != 0 ? source_length_ : end; }

  void describe_source(const std::vector<TokenId>& source);
  void keep_layer(size_t layer);
  float* query(size_t layer, size_t index, size_t position) const;
  HeadCache keys(size_t layer, size_t kv_head) const;
  void weigh(size_t layer, size_t index, Range positions, Rows out) const;
  void merge(size_t layer, Range positions, Rows out) const;

  Tokenizer tokenizer_;
  AttentionShape shape_;
  const Kernels& kernels_;
  Selection selection_;
  AttentionMap outline_;
  size_t first_layer_;
  size_t source_length_ = 0;  // if every query sees the whole source
  size_t most_tokens_;
  Range kept_positions_;  // whose queries may be asked for
  size_t slots_ = 0;
  std::vector<Kept> kept_;  // by layer, numbered through the model
};

}  // namespace attn_run
