#include <algorithm>

#include "attn_run/batch/requests.h"
#include "attn_run/batch/run.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace attn_run::batch;

TEST_CASE("only as many answers are recorded at once as the cache's size holds, and at least one") {
  const auto [budget, expected] = GENERATE(table<double, size_t>({{0.99, 1}, {3.5, 3}, {100, 14}}));
  const test::TempFolder folder;
  std::string rows = R"({"custom_id":"a","url":"/v1/completions","body":{"prompt":"a","n":6}})";
  for (int i = 0; i < 8; ++i) rows += "\n{\"prompt\":\"a\"}";
  const Request request{.prompt = {.content = "a"}, .max_tokens = 1, .ignore_eos = true};
  const Engine sizer({.model = test::fixture("gpt2"), .threads = 1});
  const Selection all{parse_head_set("*.*", sizer.model().config())};
  const auto each = static_cast<double>(sizer.recorder(*sizer.plan(request), all)->most_bytes());
  Engine engine(sizer.model(), {.threads = 1, .cache_size = static_cast<uint64_t>(budget * each)});

  // The answers are alike, so those that start together end in the same step.
  size_t in_this_step = 0;
  size_t most = 0;
  const auto count = [&](const std::string& /*name*/, const AttentionMap& /*map*/) {
    most = std::max(most, ++in_this_step);
  };
  const auto workload = make_answer_workload(engine, {.defaults = {.max_tokens = 1, .ignore_eos = true},
                                                      .dumps = Dumps{.selection = all, .show = count}});
  Options options{.input = {.path = folder.write("in.jsonl", rows)}, .output = folder / "out.jsonl"};
  options.go_on = [&](const Tally& /*tally*/) {
    in_this_step = 0;
    return true;
  };
  const Tally tally = run(engine, *workload, options);
  CHECK((tally.done == 9 && tally.failed == 0));
  CHECK(most == expected);
}
