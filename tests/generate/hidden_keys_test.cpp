#include <numeric>

#include "attn_run/generate/scheduler.h"
#include "support/catch.h"

using namespace attn_run;

TEST_CASE("rows with hidden keys neither come from the prefix cache nor go to it") {
  std::vector<TokenId> tokens(4 * page_size);
  std::iota(tokens.begin(), tokens.end(), 0);
  const size_t from = page_size + GENERATE(0U, 9U);
  Scheduler scheduler({.pages = 64, .sequences = 4, .rows = tokens.size(), .logit_rows = 1});
  const auto rows_of = [&](Range hidden) {
    Sequence sequence(tokens);
    sequence.hidden_keys = hidden;
    if (hidden.size() > 0) sequence.hidden_from = from;
    scheduler.add(sequence);
    std::vector<Row> rows = scheduler.schedule().rows;
    scheduler.record();
    return rows;
  };

  const std::vector<Row> first = rows_of({2, 5});
  REQUIRE(first.size() == tokens.size());
  CHECK(first[from - 1].hidden_keys.size() == 0);
  CHECK(first[from].hidden_keys.size() == 3);
  CHECK(rows_of({}).front().position == from);
  CHECK(rows_of({}).front().position == tokens.size() - 1);
  CHECK(rows_of({5, 7}).front().position == from);
}
