#include <algorithm>
#include <array>
#include <new>

#include "attn_run/attention/attention.h"
#include "attn_run/base/memory.h"

namespace attn_run {
namespace {

class CpuAttention final : public Attention {
 public:
  CpuAttention(const AttentionShape& shape, const AttentionLimits& limits, const Kernels& kernels)
      : shape_(shape),
        kernels_(kernels),
        layout_(shape.page_layout()),
        lasting_(limits.pages * layout_.lasting_bytes, Buffer::Pages::huge),
        recent_(limits.recent_pages * layout_.recent_bytes, Buffer::Pages::huge),
        scratch_floats_(attention_scratch(limits.length)),
        scratch_(limits.threads * scratch_floats_ * sizeof(float)) {}

  void store(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows k, ConstRows v) override {
    const size_t width = shape_.head_width();
    const Range mine = worker.share(rows.size());
    const auto run_from = [&](size_t row) { return sequence_run(rows.first(mine.end), row); };
    for (Range run = run_from(mine.begin); run.size() > 0; run = run_from(run.end)) {
      const Row& first = rows[run.begin];
      for (size_t head = 0; head < shape_.kv_heads; ++head) {
        kernels_.store(cache(layer, head, first.pages_of(shape_.part_of(layer))), first.position,
                       k.slice(run).columns_from(head * width, width),
                       v.slice(run).columns_from(head * width, width));
      }
    }
  }

  // A tile is a few (row, head) pairs that read the same keys. With enough rows, a worker starts on those
  // that are in its cache, its own. Otherwise tiles are dealt in turn.
  void attend(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows q, Rows z,
              KeysOf keys) override {
    const size_t group = shape_.heads / shape_.kv_heads;
    const size_t tile_size = std::clamp<size_t>(rows.size() * shape_.heads / worker.count(), 1, tile_rows);
    float* scratch = &scratch_.as<float>()[worker.index() * scratch_floats_];
    worker.share_out([&](size_t owner, auto claim) {
      const bool by_rows = rows.size() >= tile_rows * worker.count();
      const Range part = by_rows ? even_part(rows.size(), owner, worker.count()) : Range{0, rows.size()};
      // A claim waits for all that came before it, so with enough rows it is for several tiles.
      constexpr size_t together = 4;
      const auto first_claimed = [&] {
        return by_rows ? claim() * together : claim() * worker.count() + owner;
      };
      const auto after = [&](size_t tile) {
        return by_rows && (tile + 1) % together != 0 ? tile + 1 : first_claimed();
      };
      const auto run_from = [&](size_t row) { return run_of(rows.first(part.end), row, keys); };
      size_t tile = first_claimed();
      size_t first_tile = 0;  // of this run of rows
      for (Range run = run_from(part.begin); run.size() > 0; run = run_from(run.end)) {
        const size_t head_tiles = divide_up(run.size() * group, tile_size);
        const size_t end_tile = first_tile + shape_.kv_heads * head_tiles;
        for (; tile < end_tile; tile = after(tile)) {
          const size_t first = run.begin * group + (tile - first_tile) % head_tiles * tile_size;
          attend_tile(layer, (tile - first_tile) / head_tiles,
                      {first, std::min(first + tile_size, run.end * group)}, rows, q, z, keys, scratch);
        }
        first_tile = end_tile;
      }
    });
  }

  void copy_page(PageId from, PageId to, size_t positions, PagePart part) override {
    for (size_t layer = 0; layer < shape_.layers.size(); ++layer) {
      if (shape_.layers[layer].bidirectional || !shape_.attends(layer) || shape_.part_of(layer) != part)
        continue;
      for (size_t head = 0; head < shape_.kv_heads; ++head)
        kernels_.copy_positions(cache(layer, head, &from), cache(layer, head, &to), positions);
    }
  }

 private:
  // The rows from `first` on that read the same keys. Beams of one source do.
  static Range run_of(std::span<const Row> rows, size_t first, KeysOf keys) {
    if (keys == KeysOf::own) return sequence_run(rows, first);
    size_t end = first;
    while (end < rows.size() && rows[end].source_pages == rows[first].source_pages) ++end;
    return {first, end};
  }

  // `pairs` are numbered row by row, over the heads that share `kv_head`.
  void attend_tile(size_t layer, size_t kv_head, Range pairs, std::span<const Row> rows, ConstRows q, Rows z,
                   KeysOf keys, float* scratch) const {
    const size_t group = shape_.heads / shape_.kv_heads;
    std::array<Query, tile_rows> queries;
    for (size_t i = 0, r = pairs.begin / group, member = pairs.begin % group; i < pairs.size(); ++i) {
      const size_t head = kv_head * group + member;
      // In place: GCC's copy of a temporary stalls for longer than a short row's softmax takes.
      auto* query = new (&queries[i]) Query(shape_.query(layer, head, rows[r], keys));
      query->q = &q[r][head * shape_.head_width()];
      query->out = &z[r][head * shape_.head_width()];
      member = member + 1 < group ? member + 1 : 0;
      r += member == 0 ? 1 : 0;
    }
    const Row& row = rows[pairs.begin / group];
    kernels_.attend(
        cache(layer, kv_head, keys == KeysOf::own ? row.pages_of(shape_.part_of(layer)) : row.source_pages),
        {queries.data(), pairs.size()}, shape_.scale, scratch);
  }

  HeadCache cache(size_t layer, size_t kv_head, const PageId* pages) const {
    const CacheFormat format = shape_.cache_format(layer);
    const size_t offset = layout_.offsets[layer] + kv_head * format.bytes();
    if (shape_.part_of(layer) == PagePart::recent)
      return {format, &recent_.as()[offset], layout_.recent_bytes, pages};
    return {format, &lasting_.as()[offset], layout_.lasting_bytes, pages};
  }

  AttentionShape shape_;
  const Kernels& kernels_;
  PageLayout layout_;
  Buffer lasting_;  // [page][layer][kv head]
  Buffer recent_;   // likewise
  size_t scratch_floats_;
  Buffer scratch_;  // [threads][scratch_floats_]
};

}  // namespace

std::unique_ptr<Attention> make_cpu_attention(const AttentionShape& shape, const AttentionLimits& limits,
                                              const Kernels& kernels) {
  return std::make_unique<CpuAttention>(shape, limits, kernels);
}

}  // namespace attn_run
