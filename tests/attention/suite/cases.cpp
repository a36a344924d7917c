#include "cases.h"

namespace attn_run::test {
namespace {

void prefill_then_decode(Trial& trial) {
  const size_t a = trial.start({1});
  for (const size_t count : {1, 70, 56, 1, 1}) trial.step({{a, count}});
}

// Most rows are only stored, as in the last layer. The rest lie around the multiples of 512, where the GPU
// splits keys. The second sequence meets the same rows in other company.
void long_sequence(Trial& trial) {
  const size_t a = trial.start({1});
  const size_t b = trial.start({1});
  trial.step({{a, 500, 0}, {b, 511, 0}});
  trial.step({{a, 40}});
  trial.step({{b, 1}, {a, 590, 37}});
  trial.step({{b, 1}});
  trial.step({{b, 600, 0}});
  trial.step({{a, 1}, {b, 2}});
}

void mixed_batch(Trial& trial) {
  const size_t a = trial.start({1});
  const size_t b = trial.start({2});
  const size_t c = trial.start({3});
  trial.step({{a, 65}, {b, 3}, {c, 40, 0}});
  trial.step({{c, 90, 7}, {a, 1}, {b, 1}});
  trial.step({{a, 1}, {b, 1}, {c, 1}});
}

void shared_prefixes(Trial& trial) {
  const size_t parent = trial.start({1});
  trial.step({{parent, 150, 50}});
  const size_t whole_pages = trial.fork(parent, 128, {2});
  const size_t part_of_a_page = trial.fork(parent, 100, {3});
  trial.step({{whole_pages, 5}, {part_of_a_page, 40}, {parent, 1}});
  trial.step({{parent, 1}, {whole_pages, 1}, {part_of_a_page, 1}});
}

void wrong_drafts(Trial& trial) {
  const size_t a = trial.start({1});
  trial.step({{a, 60, 60}});
  trial.step({{a, 6}});
  trial.rewind(a, 61, {2});
  trial.step({{a, 1}});
  trial.step({{a, 6}});
}

void any_chunks(Trial& trial) {
  trial.step({{trial.start({1}), 140}});
  const size_t chunked = trial.start({1});
  const size_t other = trial.start({2});
  for (const size_t count : {1, 2, 59, 1, 1, 1, 6, 68, 1}) trial.step({{other, 3}, {chunked, count}});
}

void page_after_nan(Trial& trial) {
  const size_t broken = trial.start({.seed = 1, .broken = true});
  trial.step({{broken, 128, 16}, {trial.start({2}), 9}});
  trial.rewind(broken, 0, {});
  const size_t heir = trial.start({3});
  for (const size_t count : {5, 1, 60}) trial.step({{heir, count}});
}

}  // namespace

std::vector<Case> attention_cases() {
  std::vector<Case> cases{
      {"a long sequence", {.heads = 2}, long_sequence},
      {"a long sequence with wide heads", {.size = 256}, long_sequence},
      {"a long sequence with a short window", {.window = 20}, long_sequence},
      {"a long sequence with a long window", {.window = 600}, long_sequence},
      {"scores too large for a plain exponential", {.spread = 40}, long_sequence},
      {"groups of 3 heads", {.heads = 6, .kv_heads = 2}, prefill_then_decode},
      {"one group of 71 heads", {.heads = 71, .size = 8}, wrong_drafts},
      {"a mixed batch", {.heads = 4, .kv_heads = 2}, mixed_batch},
      {"shared prefixes", {.heads = 2, .kv_heads = 2}, shared_prefixes},
      {"wrong drafts", {.heads = 2}, wrong_drafts},
      {"the same bits in any chunks", {.heads = 2}, any_chunks},
      {"the same bits in any chunks, with a window", {.heads = 2, .window = 30}, any_chunks},
      {"a page that held NaN", {}, page_after_nan},
  };
  for (const size_t size : {6, 64, 80, 128, 160, 256}) {
    cases.push_back({"heads of size " + std::to_string(size),
                     {.heads = 2, .kv_heads = 2, .size = size},
                     prefill_then_decode});
  }
  for (const size_t window : {1, 64, 65}) {
    cases.push_back({"a window of " + std::to_string(window), {.window = window}, mixed_batch});
  }
  return cases;
}

}  // namespace attn_run::test
