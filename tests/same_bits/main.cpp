// Checks that every target this CPU can run gives one recorded hash of logits. It needs few libraries, so
// that it can be cross-built and emulated.
//
// usage: same_bits [TARGET...]   Checks only those, of which the first must be this CPU's best.
#include <cinttypes>
#include <cstdio>

#include "attn_run/base/hash.h"
#include "support/decoding.h"
#include "support/mixed_layers.h"
#include "support/random_model.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// They change only with the order of arithmetic. tests/model and tests/kernels show that what is behind them
// is right.
constexpr uint64_t recorded_hash = 0x63ad012775ef6570;
constexpr uint64_t recorded_hash_of_codes = 0xbd3715676034293e;
constexpr uint64_t recorded_hash_of_states = 0xf186840b461d212a;
constexpr uint64_t recorded_hash_of_narrow_heads = 0x544cc97eb857958f;

uint64_t hash_of_logits(const Kernels& kernels) {
  uint64_t hash = 0;
  for (const RandomModel& model : random_models) {
    const Weights weights = model.weights();
    const Tokens tokens = random_tokens(RandomModel::length);
    // Steps of 130 rows and of 10, and then of each size of tile.
    Values all = logits(weights, tokens, {{2, &kernels}, 130});
    for (size_t rows = 1; rows < tile_rows; ++rows) {
      const Values few = logits(weights, random_tokens(2 * rows), {{1, &kernels}, rows});
      all.insert(all.end(), few.begin(), few.end());
    }
    const float total = kernels.exponentiate(all, kernels.maximum(all), 0.7F, nullptr);
    all.push_back(total);
    hash = hash_bytes(std::as_bytes(std::span(all)), hash);
  }
  return hash;
}

// Of a product with each kind of a GGUF file's codes.
uint64_t hash_of_codes(const Kernels& kernels) {
  constexpr size_t rows = 3;
  constexpr size_t inputs = 512;
  uint64_t hash = 0;
  RandomTensors tensors;
  for (size_t layout = 0; layout < code_layouts.size(); ++layout) {
    tensors.add_linear("w", coded_format(layout), inputs, panel_width);
    const Linear linear = tensors.store.linear("w", inputs, panel_width);
    const Rows x{tensors.add_floats("x", rows * inputs, -2, 2).data(), rows, inputs};
    const std::span<float> y = tensors.add_floats("y", rows * panel_width, 0, 0);
    Matmul matmul(kernels, 1, rows, inputs);
    run_team(1, [&](Worker& worker) { matmul.run(worker, linear, x, {y.data(), rows, panel_width}); });
    hash = hash_bytes(std::as_bytes(y), hash);
  }
  return hash;
}

uint64_t hash_of_model(const Weights& weights, const Kernels& kernels) {
  const Values all = logits(weights, random_tokens(70), {{2, &kernels}, 67});
  return hash_bytes(std::as_bytes(std::span(all)));
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string_view> asked(argv + 1, argv + argc);
  std::vector<const Kernels*> targets = usable_kernels();
  if (!asked.empty()) {
    const std::string_view best = targets.front()->name;
    std::erase_if(targets,
                  [&](const Kernels* kernels) { return std::ranges::count(asked, kernels->name) == 0; });
    if (best != asked.front() || targets.size() != asked.size()) {
      std::printf("this CPU does not have those targets; its best is %s\n", std::string(best).c_str());
      return 1;
    }
  }
  bool passed = true;
  for (const Kernels* kernels : targets) {
    for (const auto& [hash, recorded] :
         {std::pair{hash_of_logits(*kernels), recorded_hash},
          {hash_of_codes(*kernels), recorded_hash_of_codes},
          {hash_of_model(mixed_layers(), *kernels), recorded_hash_of_states},
          {hash_of_model(narrow_model.weights(), *kernels), recorded_hash_of_narrow_heads}}) {
      std::printf("%-12s 0x%016" PRIx64 "%s\n", std::string(kernels->name).c_str(), hash,
                  hash == recorded ? "" : " is not the recorded hash");
      passed = passed && hash == recorded;
    }
  }
  return passed ? 0 : 1;
}
