// The scheduler with an encoder, and with forks.
#include <array>

#include "attn_run/base/hash.h"
#include "attn_run/generate/scheduler.h"
#include "support/catch.h"

using namespace attn_run;

namespace {

uint64_t hash_of(std::span<const TokenId> tokens, uint64_t hash = 0) {
  for (const TokenId token : tokens) hash = random_bits(hash, token);
  return hash;
}

// Plays a model, and beam searches that pick their parents at random. A cache slot holds a hash of the source
// and of the tokens up to its own, so a page that is shared wrongly, or lost, shows.
struct Searches {
  struct Search {
    std::deque<Sequence> beams;
    size_t rounds_left = 0;
  };

  explicit Searches(const SchedulerLimits& limits) : scheduler(limits), cache(limits.pages) {}

  void add(const std::vector<TokenId>& source, size_t prompt, size_t beams, size_t rounds) {
    Search& search = all.emplace_back(Search{.rounds_left = rounds});
    for (size_t i = 0; i < beams; ++i) {
      Sequence& beam = search.beams.emplace_back(std::vector<TokenId>(prompt, 1));
      beam.source = source;
      beam.keeps_pages = true;
      beam.is_extra = i > 0;
      scheduler.add(beam);
    }
  }

  void finish() {
    while (!scheduler.running().empty() || scheduler.waiting() > 0) step();
  }

  void step() {
    const Batch& batch = scheduler.schedule();
    for (const PageCopy& copy : batch.copies)
      std::copy_n(cache[copy.from].begin(), copy.positions, cache[copy.to].begin());
    copies += batch.copies.size();
    (batch.stack == Stack::encoder ? encoder_steps : decoder_steps).push_back(batch.rows.size());
    for (const Row& row : batch.rows) {
      const bool has_source = batch.stack == Stack::decoder && row.source_length > 0;
      const uint64_t source = has_source ? slot(row.source_pages, row.source_length - 1) : 0;
      slot(row.pages, row.position) =
          random_bits(row.position > 0 ? slot(row.pages, row.position - 1) : source, row.token);
    }
    for (const Row& row : batch.rows) check(row, *batch.parts[row.sequence].sequence);
    scheduler.record();
    for (Search& search : all) {
      if (std::ranges::all_of(search.beams, &Sequence::finished)) go_on(search);
    }
  }

  void check(const Row& row, const Sequence& sequence) {
    uint64_t hash = 0;
    for (size_t at = 0; at < sequence.source.size(); ++at)
      faults += slot(row.source_pages, at) == (hash = random_bits(hash, sequence.source[at])) ? 0 : 1;
    const size_t earlier = below(row.position + 1);
    for (const size_t at : {earlier, size_t{row.position}})
      faults += slot(row.pages, at) == hash_of(std::span(sequence.tokens).first(at + 1), hash) ? 0 : 1;
  }

  void go_on(Search& search) {
    if (search.rounds_left == 0) {
      for (Sequence& beam : search.beams) scheduler.drop(beam);
      return;
    }
    --search.rounds_left;
    const size_t parents = splits ? 1 + below(search.beams.size()) : search.beams.size();
    for (size_t i = search.beams.size(); i-- > 0;)
      search.beams[i].fork(search.beams[i % parents], static_cast<TokenId>(below(5)));
    for (Sequence& beam : search.beams) scheduler.add(beam);
  }

  uint64_t& slot(const PageId* pages, size_t position) {
    return cache.at(pages[position / page_size])[position % page_size];
  }
  size_t below(size_t count) { return random_bits(cache.size(), drawn++) % count; }

  Scheduler scheduler;
  std::vector<std::array<uint64_t, page_size>> cache;
  std::deque<Search> all;
  bool splits = true;
  std::vector<size_t> encoder_steps;  // the rows of each
  std::vector<size_t> decoder_steps;
  size_t copies = 0;
  size_t faults = 0;
  uint64_t drawn = 0;
};

}  // namespace

TEST_CASE("beams read their own history and source, however few pages and places there are") {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    uint64_t drawn = 0;
    const auto below = [&](size_t count) { return random_bits(seed, drawn++) % count; };
    const size_t pages = 4 + below(25);
    const bool has_encoder = seed % 3 != 0;
    Searches searches({pages, 1 + below(6), 20 + below(200), 1 + below(12), has_encoder ? 220U : 0U});
    for (size_t i = 0; i < 8; ++i) {
      const std::vector<TokenId> source(has_encoder ? 1 + below(3) * 50 : 0, static_cast<TokenId>(below(2)));
      searches.add(source, 55 + below(12), 1 + below(4), below(12));
      for (size_t steps = below(3); steps > 0; --steps) searches.step();
      if (below(4) > 0) continue;
      Searches::Search& cancelled = searches.all[below(i + 1)];
      cancelled.rounds_left = 0;
      searches.go_on(cancelled);
    }
    searches.finish();
    CHECK(searches.faults == 0);
    CHECK(std::ranges::all_of(searches.all, [](const Searches::Search& search) {
      return search.rounds_left == 0 && !search.beams.front().error;
    }));
    CHECK(searches.scheduler.free_pages() == pages);
  }
}

TEST_CASE("sources are packed into one step and encoded once, and beams that do not split copy nothing") {
  Searches searches({.pages = 100, .sequences = 10, .rows = 384, .logit_rows = 192, .encoder_rows = 512});
  searches.splits = false;
  for (TokenId i = 0; i < 10; ++i) searches.add(std::vector<TokenId>(30, i), 1, 4, 3);
  searches.finish();
  CHECK(searches.encoder_steps == std::vector<size_t>{300});
  CHECK(searches.copies == 0);
  CHECK(searches.faults == 0);
}

TEST_CASE("an encoder's texts go whole into full steps, whatever the batch size") {
  Scheduler scheduler({.pages = 200, .sequences = 1, .rows = 384, .logit_rows = 2, .encoder_rows = 512});
  std::deque<Sequence> texts;
  const auto add = [&](size_t length) {
    Sequence& text = texts.emplace_back(std::vector<TokenId>(length, 7));
    text.logit_rows = {0, length};
    scheduler.add(text);
  };
  for (size_t i = 0; i < 40; ++i) add(10);
  for (const size_t length : {500, 513, 512, 3}) add(length);
  std::vector<size_t> steps;
  for (; scheduler.waiting() > 0; scheduler.record()) steps.push_back(scheduler.schedule().logit_count);
  CHECK(steps == std::vector<size_t>{380, 20, 500, 512, 3});
  CHECK_THAT(texts[41].error.value().what(), mentions("513 tokens, but the encoder reads at most 512"));
  CHECK(scheduler.free_pages() == 200);
}
