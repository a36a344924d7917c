#include "backend.h"

#include <algorithm>
#include <numbers>

#include "arguments.h"
#include "attn_run/base/error.h"
#include "storage.h"

namespace attn_run::cuda {
namespace {

static_assert(page_keys == page_size);

constexpr size_t widest_head = 256;

// A layer that the CPU would cache in int8 is cached in f16.
size_t row_bytes(const AttentionShape& shape, size_t layer) {
  return shape.head_width() * (shape.layers[layer].int8 ? 2 : 4);
}

// Where each layer starts in a page, and then the page's size.
std::vector<size_t> layer_offsets(const AttentionShape& shape) {
  std::vector<size_t> offsets{0};
  for (size_t layer = 0; layer < shape.layers.size(); ++layer) {
    const size_t heads = shape.attends(layer) ? shape.kv_heads : 0;
    offsets.push_back(offsets.back() + heads * 2 * page_size * row_bytes(shape, layer));
  }
  return offsets;
}

Range spans_of(int first_key, int end_key) {
  return {static_cast<size_t>(first_key / span_keys), divide_up(end_key, span_keys)};
}

template <class T>
Matrix<const T> as_row(const std::vector<T>& items) {
  return {items.data(), 1, items.size()};
}

// One worker drives the GPU. `store` only queues its work, so a layer waits once, in `attend`.
class CudaAttention final : public Attention {
 public:
  CudaAttention(std::shared_ptr<Device> device, const AttentionShape& shape, const AttentionLimits& limits)
      : device_(std::move(device)),
        shape_(shape),
        group_(static_cast<int>(shape.heads / shape.kv_heads)),
        layer_offsets_(layer_offsets(shape)),
        pages_(*device_, limits.pages, layer_offsets_.back()) {}

  void store(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows k, ConstRows v) override {
    worker.alone([&] {
      if (!rows.empty()) start_store(layer, rows, k, v);
    });
  }

  void attend(Worker& worker, size_t layer, std::span<const Row> rows, ConstRows q, Rows z,
              KeysOf /*keys*/) override {
    worker.alone([&] {
      if (std::ranges::any_of(rows, [](const Row& row) { return row.hidden_keys.size() > 0; }))
        fail("CUDA attention cannot hide keys. Use `attention_backend` cpu.");
      const ConstRows result = rows.empty() ? ConstRows{} : start_attend(layer, rows, q);
      device_->wait();
      for (size_t r = 0; r < rows.size(); ++r) std::ranges::copy(result[r], z[r].begin());
    });
  }

  // Here the layers with a window have their place in the lasting pages too.
  void copy_page(PageId from, PageId to, size_t /*positions*/, PagePart part) override {
    if (part == PagePart::lasting)
      device_->copy(pages_.address(to), pages_.address(from), layer_offsets_.back());
  }

 private:
  void start_store(size_t layer, std::span<const Row> rows, ConstRows k, ConstRows v) {
    std::vector<char*> places;
    for (const Row& row : rows) {
      places.push_back(page(row, row.position / page_size, layer) +
                       row.position % page_size * row_bytes(shape_, layer));
    }
    StoreArguments arguments{.width = static_cast<int>(shape_.head_width()),
                             .half = shape_.layers[layer].int8};
    std::tie(arguments.k, arguments.v, arguments.places) = keys_and_values_.send(k, v, as_row(places));
    launch("store", {rows.size(), shape_.kv_heads}, arguments);
  }

  // Returns where z will be on the host.
  ConstRows start_attend(size_t layer, std::span<const Row> rows, ConstRows q) {
    std::vector<RowPlan> plans;
    size_t parts = 0;
    for (const Row& row : rows) {
      const Range keys = visible_keys(row.position, shape_.layers[layer].window);
      plans.push_back({static_cast<int>(keys.begin), static_cast<int>(keys.end), static_cast<int>(parts)});
      parts += spans_of(plans.back().first_key, plans.back().end_key).size();
    }
    const std::vector<Task> tasks = plan_tasks(layer, rows, plans);

    const size_t z_bytes = rows.size() * q.columns * sizeof(float);
    char* z = z_.reserve(z_bytes);
    char* z_on_host = z_on_host_.reserve(z_bytes);
    AttendArguments arguments{.part_sums = part_sums_.reserve<float>(parts * q.columns),
                              .part_softmaxes = part_softmaxes_.reserve<Softmax>(parts * shape_.heads),
                              .z = reinterpret_cast<float*>(z),
                              .heads = static_cast<int>(shape_.heads),
                              .group = group_,
                              .width = static_cast<int>(shape_.head_width()),
                              .slope = shape_.scale * std::numbers::log2e_v<float>};
    std::tie(arguments.q, arguments.rows, arguments.tasks) = queries_.send(q, as_row(plans), as_row(tasks));

    const std::string kernel = shape_.layers[layer].int8 ? "attend_f16_" : "attend_f32_";
    launch(kernel + std::to_string(arguments.width), {tasks.size(), shape_.kv_heads}, arguments);
    launch("merge", {rows.size(), shape_.heads}, arguments);
    device_->copy(z_on_host, z, z_bytes);
    return {reinterpret_cast<float*>(z_on_host), rows.size(), q.columns};
  }

  // Cuts each sequence's queries into blocks, and the keys that a block sees into spans.
  std::vector<Task> plan_tasks(size_t layer, std::span<const Row> rows, std::span<const RowPlan> plans) {
    std::vector<Task> tasks;
    for (Range run = sequence_run(rows, 0); run.size() > 0; run = sequence_run(rows, run.end)) {
      const int run_end = static_cast<int>(run.end) * group_;
      for (int first = static_cast<int>(run.begin) * group_; first < run_end; first += block_queries) {
        const int end = std::min(first + block_queries, run_end);
        const int first_key = plans[first / group_].first_key;
        const int end_key = plans[(end - 1) / group_].end_key;
        for (const size_t span : spans_of(first_key, end_key).indices()) {
          const int start = static_cast<int>(span) * span_keys;
          Task task{first, end, std::max(first_key, start), std::min(end_key, start + span_keys)};
          for (int index = task.first_key / page_keys; index * page_keys < task.end_key; ++index) {
            task.pages[index - start / page_keys] = page(rows[run.begin], index, layer);
          }
          tasks.push_back(task);
        }
      }
    }
    return tasks;
  }

  char* page(const Row& row, size_t index, size_t layer) {
    return pages_.address(row.pages[index]) + layer_offsets_[layer];
  }

  template <class Arguments>
  void launch(const std::string& kernel, Grid grid, const Arguments& arguments) {
    device_->launch(kernel, grid, std::as_bytes(std::span(&arguments, 1)));
  }

  std::shared_ptr<Device> device_;
  AttentionShape shape_;
  int group_;
  std::vector<size_t> layer_offsets_;
  Pages pages_;  // [page][layer][kv head]
  Upload keys_and_values_{*device_};
  Upload queries_{*device_};
  Scratch part_sums_{*device_, Place::device};
  Scratch part_softmaxes_{*device_, Place::device};
  Scratch z_{*device_, Place::device};
  Scratch z_on_host_{*device_, Place::pinned_host};
};

}  // namespace

std::unique_ptr<Attention> make_backend(std::shared_ptr<Device> device, const AttentionShape& shape,
                                        const AttentionLimits& limits) {
  if (shape.head_size > widest_head) {
    fail("this model's heads have size {}, and CUDA attention handles up to {}. Use `attention_backend` cpu.",
         shape.head_size, widest_head);
  }
  if (std::ranges::any_of(shape.layers, &AttentionShape::Layer::bidirectional))
    fail("CUDA attention does not run encoders or encoder-decoders. Use `attention_backend` cpu.");
  if (shape.score_cap != 0)
    fail("CUDA attention does not cap scores, as this model does. Use `attention_backend` cpu.");
  return std::make_unique<CudaAttention>(std::move(device), shape, limits);
}

}  // namespace attn_run::cuda

namespace attn_run {

bool built_with_cuda() { return true; }

std::unique_ptr<Attention> make_cuda_attention(const AttentionShape& shape, const AttentionLimits& limits) {
  return cuda::make_backend(std::make_shared<cuda::Device>(), shape, limits);
}

}  // namespace attn_run
