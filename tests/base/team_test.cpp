#include "attn_run/base/team.h"

#include <atomic>

#include "attn_run/base/error.h"
#include "support/catch.h"

using namespace attn_run;

TEST_CASE("a team's shares cover the work once, and a sync shows each worker the others' writes") {
  const size_t threads = GENERATE(1, 2, 3);
  const size_t items = GENERATE(0, 2, 101);
  std::vector<int> visits(items);
  std::atomic<int> stale = 0;
  int solos = 0;
  run_team(threads, [&](Worker& worker) {
    for (int round = 1; round <= 5; ++round) {
      const Range share = worker.share(items);
      for (size_t i = share.begin; i < share.end; ++i) ++visits[i];
      worker.sync();
      for (const int count : visits) stale += count != round;
      worker.alone([&] { ++solos; });
    }
  });
  CHECK(stale == 0);
  CHECK(solos == 5);
}

TEST_CASE("what a worker throws alone comes out of the team") {
  const auto work = [](Worker& worker) {
    worker.alone([] { fail("first"); });
    worker.alone([] { fail("second"); });
  };
  CHECK_THROWS_WITH(run_team(3, work), "first");
}

TEST_CASE("a parallel loop visits each index once, and throws the lowest failure") {
  const size_t threads = GENERATE(1, 3);
  std::vector<int> visits(100);
  parallel_for(threads, visits.size(), [&](size_t i) { ++visits[i]; });
  CHECK(visits == std::vector<int>(100, 1));
  const auto work = [](size_t i) {
    if (i % 10 == 7) fail("index {}", i);
  };
  CHECK_THROWS_WITH(parallel_for(threads, 100, work), "index 7");
}

TEST_CASE("shared-out tasks each run once, whoever owns them") {
  constexpr size_t threads = 5;
  constexpr size_t rounds = 50;
  // Worker i owns 7 i tasks.
  std::vector<std::atomic<size_t>> runs(threads * 7 * threads);
  run_team(threads, [&](Worker& worker) {
    for (size_t round = 0; round < rounds; ++round) {
      if (round % 3 == 0) worker.sync();
      worker.share_out([&](size_t owner, auto claim) {
        for (size_t task = claim(); task < 7 * owner; task = claim()) ++runs[task * threads + owner];
      });
    }
  });
  for (size_t i = 0; i < runs.size(); ++i) CHECK(runs[i] == (i / threads < 7 * (i % threads) ? rounds : 0));
}
