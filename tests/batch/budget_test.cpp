#include <algorithm>

#include "attn_run/batch/requests.h"
#include "attn_run/batch/run.h"
#include "attn_run/loader/loader.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace attn_run::batch;

namespace {

struct AtWork {
  size_t now = 0;
  size_t most = 0;
};

// It claims 100 bytes, and is at work from the first row that it sees until it has written.
class CountedWitness final : public Witness, Hook {
 public:
  explicit CountedWitness(AtWork& count) : count_(count) {}

  Watcher watcher() override { return {this}; }
  uint64_t most_bytes() const override { return 100; }
  std::vector<std::string> write(const Answer& /*answer*/) override {
    --count_.now;
    return {};
  }

 private:
  bool wants(Site site, size_t layer) const override { return site == Site::q && layer == 0; }
  void visit(Site /*site*/, size_t /*layer*/, std::span<const Row> /*rows*/, Rows /*values*/) override {
    if (!std::exchange(started_, true)) count_.most = std::max(count_.most, ++count_.now);
  }

  AtWork& count_;
  bool started_ = false;
};

}  // namespace

TEST_CASE("only as many answers are watched at once as the budget holds, and at least one") {
  const auto [budget, expected] = GENERATE(table<uint64_t, size_t>({{1, 1}, {350, 3}, {10'000, 14}}));
  const test::TempFolder folder;
  std::string rows = R"({"custom_id":"a","url":"/v1/completions","body":{"prompt":"a","n":6}})";
  for (int i = 0; i < 8; ++i)
    rows +=
        "\n"
        R"({"prompt":"a"})";
  const Model model = load_model(test::fixture("gpt2"));
  AtWork count;
  const auto workload = make_request_workload(
      model, {.defaults = {.max_tokens = 3},
              .make_witness = [&](const Plan&,
                                  const std::string&) { return std::make_unique<CountedWitness>(count); },
              .witness_bytes = budget});
  const Options options{.input = {.path = folder.write("in.jsonl", rows)}, .output = folder / "out.jsonl"};
  const Tally tally = run(model, *workload, options, {});
  CHECK((tally.done == 9 && tally.failed == 0));
  CHECK(count.most == expected);
}
