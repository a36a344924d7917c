// T5 and MPNet learn a bias for each bucket of distances: one bucket for each near distance, and then wider
// and wider ones up to the reach. An encoder has half of its buckets for each direction.
#include "relative_bias.h"

#include <algorithm>

#include "attn_run/base/math.h"
#include "panels.h"

namespace attn_run {
namespace {

// In f32 and in transformers' order, which decides the distances that lie on an edge.
size_t bucket_of(size_t distance, size_t buckets, size_t reach) {
  const size_t exact = buckets / 2;
  if (distance < exact) return distance;
  const auto log = [](double x) { return static_cast<float>(math::log(x)); };
  const float share = log(static_cast<float>(distance) / static_cast<float>(exact)) /
                      log(static_cast<double>(reach) / static_cast<double>(exact));
  return std::min(exact + static_cast<size_t>(share * static_cast<float>(buckets - exact)), buckets - 1);
}

}  // namespace

std::vector<float> bias_by_distance(const Source& buckets, size_t reach, Stack stack) {
  const size_t heads = buckets.shape[1];
  const size_t distances = 2 * reach + 1;
  const size_t each_way = buckets.shape[0] / (stack == Stack::encoder ? 2 : 1);
  std::vector<float> table(heads * distances);
  for (size_t i = 0; i < (stack == Stack::encoder ? distances : reach + 1); ++i) {
    const size_t bucket =
        i <= reach ? bucket_of(reach - i, each_way, reach) : each_way + bucket_of(i - reach, each_way, reach);
    const std::vector<float> biases = read_floats(buckets, bucket);
    for (size_t head = 0; head < heads; ++head) table[head * distances + i] = biases[head];
  }
  return table;
}

}  // namespace attn_run
