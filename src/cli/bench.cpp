#include <nlohmann/json.hpp>

#include "attn_run/generate/benchmark.h"
#include "command.h"
#include "model_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

class Bench final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare(options);
    options.group("Workload");
    options.count("--prefill", "Prompt tokens to read (512, or the context); 0 skips this part", 0, 1 << 24,
                  prefill_);
    options.count("--decode", "Tokens to write, one at a time (128); 0 skips this part", 0, 1 << 24,
                  size_.decode);
    options.count("--depth", "The position at which writing starts (0)", 0, 1 << 24, size_.depth);
    options.count("--batch", "Sequences to run together; the rates are totals (1)", 1, 65536,
                  size_.sequences);
    options.count("--repeats", "Runs to take the median of (5)", 1, 100000, size_.repeats);
    options.group("Output");
    options.flag("--json", "Print JSON", json_);
  }

  int run() override {
    const Engine& engine = model_.open();
    check_is_decoder(engine.model(), "bench needs");
    size_.prefill = prefill_.value_or(std::min(size_.prefill, engine.model().config().context));
    const Rates rates = measure_rates(engine.model().weights, engine.options(), size_);
    if (json_) {
      print_line({{"prefill_tokens_per_s", rates.prefill}, {"decode_tokens_per_s", rates.decode}});
      return 0;
    }
    print(fmt::format("{}, {}, {} threads, batch of {}\n", engine.model().precision,
                      engine.compute().kernels->name, engine.compute().threads, size_.sequences));
    if (rates.prefill > 0)
      print(fmt::format("prefill {:10.1f} tokens/s  ({} tokens)\n", rates.prefill, size_.prefill));
    if (rates.decode > 0) {
      print(fmt::format("decode  {:10.1f} tokens/s  ({} tokens from position {})\n", rates.decode,
                        size_.decode, size_.depth));
    }
    return 0;
  }

 private:
  ModelOptions model_;
  std::optional<size_t> prefill_;
  BenchmarkSize size_;
  bool json_ = false;
};

}  // namespace

const CommandEntry bench_command{
    "bench",
    "Measure how fast a model reads and writes",
    {"attn-run bench -m m.bin",
     "attn-run bench -m m.bin --batch 32 --prefill 128 --depth 128 --decode 64 --json"},
    make_command<Bench>};

}  // namespace attn_run
