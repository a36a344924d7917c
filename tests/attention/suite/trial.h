// Runs made-up sequences through an attention back end, and checks every row against an f64 oracle.
// It needs no test framework, so that a machine with only a GPU and its toolkit can build it.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>

#include "attn_run/attention/attention.h"

namespace attn_run::test {

struct Subject {
  std::function<std::unique_ptr<Attention>(const AttentionShape&, const AttentionLimits&)> make;
  double quantized_tolerance = 0;  // for int8 layers; see Trial::compare
};

// Three roundings to 8 bits of the largest element, or to the 11 bits of an f16, with room for the worst row.
inline constexpr double int8_tolerance = 0.1;
inline constexpr double f16_tolerance = 0.005;

struct Heads {
  size_t heads = 1;
  size_t kv_heads = 1;
  size_t size = 64;
  size_t window = 0;
  float spread = 2;  // the standard deviation of the scores
};

// What a sequence says. Equal texts give equal q, k and v.
struct Text {
  uint64_t seed = 0;
  bool broken = false;  // its values are NaN
};

// The next `count` positions of a sequence. All are stored, and every `stride`th is attended: none for 0.
struct Advance {
  size_t sequence = 0;
  size_t count = 1;
  size_t stride = 1;
};

// The model has two layers, one cached in f32 and one in int8. A method throws if a result is wrong, or if a
// row that has run before gives other bits.
class Trial {
 public:
  Trial(const Subject& subject, const Heads& heads);

  // Each returns the new sequence. A fork shares its parent's full pages and copies a partly used one.
  size_t start(Text text);
  size_t fork(size_t parent, size_t length, Text text);

  // Drops all but `length` positions, as after a wrong draft. Their pages go to whoever next needs one.
  void rewind(size_t sequence, size_t length, Text text);

  void step(const std::vector<Advance>& advances);

 private:
  struct Token {
    uint64_t hash = 0;     // of the sequence so far
    std::vector<float> x;  // [layers][heads + 2 kv_heads][head_width]: q, k and v
  };

  struct Sequence {
    Text text;
    std::vector<Token> tokens;
    std::vector<PageId> pages;
  };

  // The CPU's kernels want rows that start on a cache line.
  class Floats {
   public:
    Floats(size_t count, float value) : lines_(count / 16) { std::fill_n(data(), count, value); }
    float* data() { return reinterpret_cast<float*>(lines_.data()); }

   private:
    struct alignas(64) Line {
      float values[16];
    };
    std::vector<Line> lines_;
  };

  void extend(Sequence& sequence);
  PageId take_page();
  const float* head(const Row& row, size_t layer, size_t slot) const;
  Floats gather(std::span<const Row> rows, size_t layer) const;
  void check(const Row& row, size_t layer, std::span<const float> z);
  void compare(const Row& row, size_t layer, size_t index, std::span<const float> z) const;

  size_t slots() const { return shape_.heads + 2 * shape_.kv_heads; }

  AttentionShape shape_;
  double quantized_tolerance_;
  double spread_;
  std::unique_ptr<Attention> attention_;
  std::vector<Sequence> sequences_;
  std::vector<PageId> spare_pages_;
  size_t pages_made_ = 0;
  size_t steps_ = 0;
  std::map<std::pair<uint64_t, size_t>, std::vector<float>> results_;  // by token and layer
};

}  // namespace attn_run::test
