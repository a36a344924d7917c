#include <algorithm>
#include <array>
#include <cstring>

#include "attn_run/attention/attention.h"
#include "attn_run/base/memory.h"

namespace attn_run {
namespace {

class CpuAttention final : public Attention {
 public:
  CpuAttention(const AttentionShape& shape, const AttentionLimits& limits, const Kernels& kernels)
      : shape_(shape),
        kernels_(kernels),
        page_bytes_(shape.page_bytes()),
        pages_(limits.pages * page_bytes_, Buffer::Pages::huge),
        scratch_floats_(attention_scratch(limits.length)),
        scratch_(limits.threads * scratch_floats_ * sizeof(float)) {
    size_t offset = 0;
    for (size_t layer = 0; layer < shape.layers.size(); ++layer) {
      layer_offsets_.push_back(offset);
      offset += shape.kv_heads * shape.cache_format(layer).bytes();
    }
  }

  void store(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows k, ConstRows v) override {
    const size_t width = shape_.head_width();
    const Range mine = worker.share(rows.size());
    for (size_t head = 0; head < shape_.kv_heads; ++head) {
      for (const size_t r : mine.indices()) {
        kernels_.store(cache(layer, head, rows[r]), rows[r].position, &k[r][head * width],
                       &v[r][head * width]);
      }
    }
  }

  // A tile is a few (row, head) pairs that read the same keys. With enough rows, a worker starts on those
  // that are in its cache, its own. Otherwise tiles are dealt in turn.
  void attend(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows q, Rows z) override {
    const size_t group = shape_.heads / shape_.kv_heads;
    const size_t tile_size = std::clamp<size_t>(rows.size() * shape_.heads / worker.count(), 1, tile_rows);
    float* scratch = &scratch_.as<float>()[worker.index() * scratch_floats_];
    worker.share_out([&](size_t owner, auto claim) {
      const bool by_rows = rows.size() >= tile_rows * worker.count();
      const Range part = by_rows ? even_part(rows.size(), owner, worker.count()) : Range{0, rows.size()};
      const auto next_tile = [&] { return by_rows ? claim() : claim() * worker.count() + owner; };
      const auto run_from = [&](size_t row) { return sequence_run(rows.first(part.end), row); };
      size_t tile = next_tile();
      size_t first_tile = 0;  // of this run of rows
      for (Range run = run_from(part.begin); run.size() > 0; run = run_from(run.end)) {
        const size_t head_tiles = divide_up(run.size() * group, tile_size);
        const size_t end_tile = first_tile + shape_.kv_heads * head_tiles;
        for (; tile < end_tile; tile = next_tile()) {
          const size_t first = run.begin * group + (tile - first_tile) % head_tiles * tile_size;
          attend_tile(layer, (tile - first_tile) / head_tiles,
                      {first, std::min(first + tile_size, run.end * group)}, rows, q, z, scratch);
        }
        first_tile = end_tile;
      }
    });
  }

  void copy_page(PageId from, PageId to) override {
    std::memcpy(&pages_.as()[to * page_bytes_], &pages_.as()[from * page_bytes_], page_bytes_);
  }

 private:
  // `pairs` are numbered row by row, over the heads that share `kv_head`.
  void attend_tile(size_t layer, size_t kv_head, Range pairs, std::span<const Row> rows, ConstRows q, Rows z,
                   float* scratch) const {
    const size_t group = shape_.heads / shape_.kv_heads;
    std::array<Query, tile_rows> queries;
    for (const size_t pair : pairs.indices()) {
      const size_t r = pair / group;
      const size_t column = (kv_head * group + pair % group) * shape_.head_width();
      queries[pair - pairs.begin] = {
          &q[r][column], visible_keys(rows[r].position, shape_.layers[layer].window), &z[r][column]};
    }
    kernels_.attend(cache(layer, kv_head, rows[pairs.begin / group]), {queries.data(), pairs.size()},
                    shape_.scale, scratch);
  }

  HeadCache cache(size_t layer, size_t kv_head, const Row& row) const {
    const CacheFormat format = shape_.cache_format(layer);
    return {format, &pages_.as()[layer_offsets_[layer] + kv_head * format.bytes()], page_bytes_, row.pages};
  }

  AttentionShape shape_;
  const Kernels& kernels_;
  size_t page_bytes_;
  Buffer pages_;  // [page][layer][kv head]
  std::vector<size_t> layer_offsets_;
  size_t scratch_floats_;
  Buffer scratch_;  // [threads][scratch_floats_]
};

}  // namespace

size_t AttentionShape::page_bytes() const {
  size_t bytes = 0;
  for (size_t layer = 0; layer < layers.size(); ++layer) bytes += kv_heads * cache_format(layer).bytes();
  return bytes;
}

std::unique_ptr<Attention> make_cpu_attention(const AttentionShape& shape, const AttentionLimits& limits,
                                              const Kernels& kernels) {
  return std::make_unique<CpuAttention>(shape, limits, kernels);
}

}  // namespace attn_run
