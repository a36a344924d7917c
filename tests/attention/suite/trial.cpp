#include "trial.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <stdexcept>

namespace attn_run::test {
namespace {

constexpr AttentionLimits limits{.threads = 3, .pages = 301, .length = 2048};
constexpr double f32_tolerance = 1e-5;
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

[[noreturn]] void reject(const Row& row, size_t layer, const std::string& what) {
  throw std::runtime_error("sequence " + std::to_string(row.sequence) + ", position " +
                           std::to_string(row.position) + ", layer " + std::to_string(layer) + ": " + what);
}

std::vector<double> softmax(std::vector<double> scores) {
  const double top = std::ranges::max(scores);
  for (double& score : scores) score = std::exp(score - top);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
  return scores;
}

}  // namespace

Trial::Trial(const Subject& subject, const Heads& heads)
    : shape_{.heads = heads.heads,
             .kv_heads = heads.kv_heads,
             .head_size = heads.size,
             .scale = heads.spread / std::sqrt(static_cast<float>(heads.size)),
             .layers = {{.window = heads.window, .int8 = false}, {.window = heads.window, .int8 = true}}},
      quantized_tolerance_(subject.quantized_tolerance),
      spread_(heads.spread),
      attention_(subject.make(shape_, limits)) {}

size_t Trial::start(Text text) {
  sequences_.push_back({.text = text});
  return sequences_.size() - 1;
}

size_t Trial::fork(size_t parent, size_t length, Text text) {
  Sequence child = sequences_[parent];
  child.text = text;
  child.tokens.resize(length);
  child.pages.resize(divide_up(length, page_size));
  if (length % page_size != 0) {
    const PageId copy = take_page();
    for (const PagePart part : {PagePart::lasting, PagePart::recent})
      attention_->copy_page(child.pages.back(), copy, length % page_size, part);
    child.pages.back() = copy;
  }
  sequences_.push_back(std::move(child));
  return sequences_.size() - 1;
}

void Trial::rewind(size_t sequence, size_t length, Text text) {
  Sequence& own = sequences_[sequence];
  own.text = text;
  own.tokens.resize(length);
  for (; own.pages.size() > divide_up(length, page_size); own.pages.pop_back()) {
    spare_pages_.push_back(own.pages.back());
  }
}

void Trial::step(const std::vector<Advance>& advances) {
  std::vector<Row> stored;
  std::vector<Row> attended;
  for (const Advance& advance : advances) {
    Sequence& sequence = sequences_[advance.sequence];
    for (size_t i = 0; i < advance.count; ++i) extend(sequence);
    for (size_t left = advance.count; left > 0; --left) {
      stored.push_back({.sequence = static_cast<uint32_t>(advance.sequence),
                        .position = static_cast<uint32_t>(sequence.tokens.size() - left),
                        .pages = sequence.pages.data()});
      if (advance.stride != 0 && (left - 1) % advance.stride == 0) attended.push_back(stored.back());
    }
  }

  const size_t columns = slots() * shape_.head_width();
  const size_t q_columns = shape_.heads * shape_.head_width();
  const size_t kv_columns = shape_.kv_heads * shape_.head_width();
  const size_t threads = 1 + steps_++ % limits.threads;
  for (size_t layer = 0; layer < shape_.layers.size(); ++layer) {
    Floats kv = gather(stored, layer);
    Floats q = gather(attended, layer);
    Floats z(attended.size() * q_columns, not_a_number);
    const ConstRows kv_rows{kv.data(), stored.size(), columns};
    const Rows z_rows{z.data(), attended.size(), q_columns};
    run_team(threads, [&](Worker& worker) {
      attention_->store(worker, layer, stored, kv_rows.columns_from(q_columns, kv_columns),
                        kv_rows.columns_from(q_columns + kv_columns, kv_columns));
      attention_->attend(worker, layer, attended, {q.data(), attended.size(), q_columns, columns}, z_rows,
                         KeysOf::own);
    });
    for (size_t r = 0; r < attended.size(); ++r) check(attended[r], layer, z_rows[r]);
  }
}

void Trial::extend(Sequence& sequence) {
  if (sequence.tokens.size() % page_size == 0) sequence.pages.push_back(take_page());
  std::mt19937_64 random((sequence.tokens.empty() ? 0 : sequence.tokens.back().hash) + sequence.text.seed);
  Token token{.hash = random()};
  token.x.resize(shape_.layers.size() * slots() * shape_.head_width());
  std::normal_distribution<float> normal;
  for (size_t slot = 0; slot < shape_.layers.size() * slots(); ++slot) {
    float* vector = &token.x[slot * shape_.head_width()];
    std::generate_n(vector, shape_.head_size, [&] { return normal(random); });
    if (sequence.text.broken && slot % slots() >= shape_.heads + shape_.kv_heads) vector[1] = not_a_number;
  }
  sequence.tokens.push_back(std::move(token));
}

// New pages are scattered, so that neighbours in a sequence are not neighbours in memory.
PageId Trial::take_page() {
  if (spare_pages_.empty()) return static_cast<PageId>(limits.pages - 1 - pages_made_++ * 149 % limits.pages);
  const PageId page = spare_pages_.back();
  spare_pages_.pop_back();
  return page;
}

const float* Trial::head(const Row& row, size_t layer, size_t slot) const {
  return &sequences_[row.sequence].tokens[row.position].x[(layer * slots() + slot) * shape_.head_width()];
}

Trial::Floats Trial::gather(std::span<const Row> rows, size_t layer) const {
  const size_t columns = slots() * shape_.head_width();
  Floats values(rows.size() * columns, 0);
  for (size_t r = 0; r < rows.size(); ++r)
    std::copy_n(head(rows[r], layer, 0), columns, values.data() + r * columns);
  return values;
}

void Trial::check(const Row& row, size_t layer, std::span<const float> z) {
  const Sequence& sequence = sequences_[row.sequence];
  if (sequence.text.broken) {
    if (std::ranges::none_of(z, [](float x) { return std::isnan(x); })) reject(row, layer, "a NaN was lost");
    return;
  }
  for (size_t index = 0; index < shape_.heads; ++index) {
    compare(row, layer, index, z.subspan(index * shape_.head_width(), shape_.head_width()));
  }
  const std::vector<float>& first =
      results_.try_emplace({sequence.tokens[row.position].hash, layer}, z.begin(), z.end()).first->second;
  if (!std::ranges::equal(first, z)) reject(row, layer, "the same row gave other bits before");
}

// The error is measured against the length that a sum of random values with these weights is expected to
// have. A score's rounding error grows with the scores, and so does the tolerance.
void Trial::compare(const Row& row, size_t layer, size_t index, std::span<const float> z) const {
  const size_t window = shape_.layers[layer].window;
  const size_t k_slot = shape_.heads + index * shape_.kv_heads / shape_.heads;
  const float* q = head(row, layer, index);
  std::vector<double> scores;
  std::vector<const float*> values;
  for (Row key{.sequence = row.sequence}; key.position <= row.position; ++key.position) {
    if (window != 0 && row.position - key.position >= window) continue;
    const float* k = head(key, layer, k_slot);
    scores.push_back(shape_.scale * std::inner_product(q, q + shape_.head_size, k, 0.0, std::plus<double>(),
                                                       std::multiplies<double>()));
    values.push_back(head(key, layer, k_slot + shape_.kv_heads));
  }

  const std::vector<double> weights = softmax(scores);
  std::vector<double> errors(z.begin(), z.end());
  for (size_t key = 0; key < weights.size(); ++key) {
    for (size_t i = 0; i < shape_.head_size; ++i) errors[i] -= weights[key] * values[key][i];
  }
  const auto length = [](const std::vector<double>& x) {
    return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
  };
  const double error = length(errors) / (length(weights) * std::sqrt(shape_.head_size));
  const double tolerance = (shape_.layers[layer].int8 ? quantized_tolerance_ : f32_tolerance) * spread_ / 2;
  if (!(error <= tolerance)) {
    reject(row, layer,
           "head " + std::to_string(index) + " is off by " + std::to_string(error / tolerance) +
               " times the tolerance");
  }
}

}  // namespace attn_run::test
