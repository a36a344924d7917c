#include "attn_run/generate/scheduler.h"

#include <map>

#include "attn_run/base/hash.h"
#include "support/catch.h"

using namespace attn_run;

namespace {

// Plays the decoder. A cache slot holds a hash of all the tokens up to its own, so a page that is shared
// wrongly, or overwritten, shows.
struct Simulation {
  explicit Simulation(const SchedulerLimits& limits)
      : scheduler(limits), recent_limits(limits.recent), cache(limits.pages), recent(limits.recent.pages) {}

  void add(std::vector<TokenId> tokens, size_t more = 0) {
    Sequence& sequence = sequences.emplace_back(std::move(tokens));
    sequence.logit_rows = {sequence.tokens.size() - 1, sequence.tokens.size()};
    wanted[&sequence] = sequence.tokens.size() + more;
    scheduler.add(sequence);
  }

  void finish() {
    while (!scheduler.running().empty() || scheduler.waiting() > 0) step();
  }

  void step() {
    const Batch& batch = scheduler.schedule();
    for (const PageCopy& copy : batch.copies) {
      auto& pages = copy.part == PagePart::lasting ? cache : recent;
      pages[copy.to] = pages[copy.from];
    }
    for (const Row& row : batch.rows) {
      slot(row.pages, row.position) =
          random_bits(row.position > 0 ? slot(row.pages, row.position - 1) : 0, row.token);
      if (recent_limits.reach != 0) use_recent(row);
    }
    rows += batch.rows.size();
    size_t first_row = 0;
    for (const Batch::Part& part : batch.parts) {
      Sequence& sequence = *part.sequence;
      const PageId* pages = batch.rows[first_row].pages;
      first_row += part.positions.size();
      uint64_t hash = 0;
      for (size_t position = 0; position < part.positions.end; ++position) {
        hash = random_bits(hash, sequence.tokens[position]);
        faults += slot(pages, position) == hash ? 0 : 1;
      }
      if (part.logit_rows.size() == 0 || sequence.tokens.size() == wanted[&sequence]) continue;
      sequence.tokens.push_back(static_cast<TokenId>(hash % 3));
      sequence.logit_rows = {sequence.tokens.size() - 1, sequence.tokens.size()};
    }
    scheduler.record();
  }

  // A window must hold what the lasting pages do. A state is one slot of a page, and is written over.
  void use_recent(const Row& row) {
    const auto own = [&](size_t position) -> uint64_t& {
      return recent.at(
          row.recent_pages[position / page_size])[recent_limits.has_state ? 0 : position % page_size];
    };
    for (size_t back = 1; back <= std::min<size_t>(row.position, recent_limits.reach); ++back)
      faults += own(row.position - back) == slot(row.pages, row.position - back) ? 0 : 1;
    own(row.position) = slot(row.pages, row.position);
  }

  uint64_t& slot(const PageId* pages, size_t position) {
    return cache.at(pages[position / page_size])[position % page_size];
  }

  Scheduler scheduler;
  RecentPages::Limits recent_limits;
  std::vector<std::array<uint64_t, page_size>> cache;
  std::vector<std::array<uint64_t, page_size>> recent;
  std::deque<Sequence> sequences;
  std::map<const Sequence*, size_t> wanted;
  size_t rows = 0;
  size_t faults = 0;
};

std::vector<TokenId> text(size_t shared, size_t own, TokenId filler) {
  std::vector<TokenId> tokens(shared, 1);
  tokens.resize(shared + own, filler);
  return tokens;
}

}  // namespace

TEST_CASE("every sequence reads only its own history, however pages are shared and taken back") {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    uint64_t drawn = 0;
    const auto below = [&](size_t count) { return random_bits(seed, drawn++) % count; };
    SchedulerLimits limits{.pages = 5 + below(20),
                           .sequences = 1 + below(8),
                           .rows = 1 + below(200),
                           .logit_rows = 1 + below(8)};
    if (seed % 3 != 0) {
      limits.recent = {.reach = seed % 3 == 1 ? 1 : 1 + below(100), .has_state = seed % 3 == 1};
      limits.recent.pages = limits.recent.most_held(limits.rows) + below(12);
    }
    Simulation simulation(limits);
    for (size_t i = 0; i < 16; ++i) {
      simulation.add(text(below(4) * 43, 1 + below(70), static_cast<TokenId>(below(4))), below(90));
      if (below(3) == 0) simulation.step();
    }
    simulation.finish();
    CHECK(simulation.faults == 0);
    CHECK(std::ranges::all_of(simulation.sequences, [&](const Sequence& sequence) {
      return sequence.finished() && sequence.tokens.size() == simulation.wanted[&sequence];
    }));
  }
}

TEST_CASE("a shared start is computed once, to the token") {
  Simulation simulation({.pages = 100, .sequences = 16, .rows = 384, .logit_rows = 64});
  for (TokenId i = 0; i < 20; ++i) simulation.add(text(150, 7, 10 + i));
  simulation.finish();
  CHECK(simulation.rows == 150 + 20 * 7);
}

TEST_CASE("a window gives back the pages behind it") {
  Simulation simulation({.pages = 700, .sequences = 4, .rows = 384, .logit_rows = 64, .recent = {8, 5}});
  simulation.add(text(40'000, 0, 0), 3);
  simulation.finish();
  CHECK((!simulation.sequences[0].error && simulation.rows == 40'003 && simulation.faults == 0));
}

TEST_CASE("a shared start is computed once under a window, and with a state up to its last full page") {
  const bool has_state = GENERATE(false, true);
  Simulation simulation({.pages = 100,
                         .sequences = 16,
                         .rows = 384,
                         .logit_rows = 64,
                         .recent = {60, has_state ? 1U : 30U, has_state}});
  for (TokenId i = 0; i < 20; ++i) simulation.add(text(150, 7, 10 + i));
  simulation.finish();
  CHECK(simulation.rows == (has_state ? 128 + 20 * 29 : 150 + 20 * 7));
  CHECK(simulation.faults == 0);
}

TEST_CASE("a sequence that cannot fit even alone fails with both sizes, and the others go on") {
  Simulation simulation({.pages = 2, .sequences = 4, .rows = 384, .logit_rows = 64});
  simulation.add(text(120, 0, 0), 20);
  simulation.add(text(0, 200, 2));
  simulation.add(text(0, 10, 3), 5);
  simulation.finish();
  const auto& all = simulation.sequences;
  CHECK_THAT(all[0].error.value().what(), mentions("129 tokens does not fit in the cache, which holds 128"));
  CHECK_THAT(all[1].error.value().what(), mentions("200 tokens"));
  CHECK((!all[2].error && all[2].tokens.size() == 15 && simulation.faults == 0));
}

TEST_CASE("dropping sequences at any moment spoils no other, and loses no page") {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    uint64_t drawn = 0;
    const auto below = [&](size_t count) { return random_bits(seed, drawn++) % count; };
    const size_t pages = 5 + below(10);
    Simulation simulation({.pages = pages, .sequences = 4, .rows = 1 + below(100), .logit_rows = 4});
    for (size_t i = 0; i < 16; ++i) {
      simulation.add(text(below(4) * 43, 1 + below(70), static_cast<TokenId>(below(3))), below(60));
      for (size_t steps = below(4); steps > 0; --steps) simulation.step();
      if (below(2) == 0) simulation.scheduler.drop(simulation.sequences[below(i + 1)]);
    }
    simulation.finish();
    CHECK(simulation.faults == 0);
    CHECK(simulation.scheduler.free_pages() == pages);
  }
}
