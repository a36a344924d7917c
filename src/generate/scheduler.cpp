// Continuous batching over a paged KV cache. Reading the weights costs the same for one row as for several,
// so a step should be as full as it can be. It takes the next rows of each running sequence, oldest first,
// and fills up with waiting ones, so that a long prompt is prefilled in chunks beside the others' decoding.
//
// Keys and values lie in pages of `page_size` tokens. A page is published under the tokens that lead up to
// it, and a new sequence starts from the pages that match its own start (prefix caching). Full pages are
// shared, and a partly matching one is copied. When pages run out, the newest sequence is preempted: it gives
// its pages back and waits, and often finds them still published when its turn comes.
#include "attn_run/generate/scheduler.h"

#include <algorithm>
#include <utility>

namespace attn_run {
namespace {

size_t pages_needed(const Sequence& sequence) { return divide_up(sequence.tokens.size(), page_size); }

// The tokens that may come from the cache: not those whose logits are wanted, and never the last.
std::span<const TokenId> reusable(const Sequence& sequence) {
  if (!sequence.shares_pages) return {};
  const size_t first_wanted =
      sequence.logit_rows.size() > 0 ? sequence.logit_rows.begin : sequence.tokens.size();
  return std::span(sequence.tokens).first(std::min(first_wanted, sequence.tokens.size() - 1));
}

std::span<const TokenId> on_page(std::span<const TokenId> tokens, size_t page) {
  const std::span<const TokenId> rest = tokens.subspan(page * page_size);
  return rest.first(std::min(rest.size(), page_size));
}

void refuse(Sequence& sequence, size_t pages) try {
  fail<Error::Kind::too_long>(
      "a sequence of {} tokens does not fit in the cache, which holds {}. Raise `cache_size`, or free some "
      "memory.",
      with_commas(sequence.tokens.size()), with_commas(pages * page_size));
} catch (const Error& error) {
  sequence.error = error;
}

}  // namespace

const Batch& Scheduler::schedule() {
  batch_.copies.clear();
  batch_.parts.clear();
  batch_.rows.clear();
  batch_.logit_count = 0;
  const size_t were_running = running_.size();
  for (size_t i = 0; i < running_.size() && has_room() && grow(*running_[i]); ++i) add_rows(*running_[i]);
  if (running_.size() == were_running) admit_waiting();
  return batch_;
}

void Scheduler::drop(Sequence& sequence) {
  if (std::exchange(sequence.finished_, true)) return;
  publish(sequence, true);
  release(sequence);
  std::erase(waiting_, &sequence);
  std::erase(running_, &sequence);
}

void Scheduler::record() {
  for (const Batch::Part& part : batch_.parts) {
    Sequence& sequence = *part.sequence;
    // The last page is worth publishing after a prompt, and at the end, but not after every token.
    sequence.finished_ = sequence.computed_ == sequence.tokens.size();
    publish(sequence, sequence.finished_ || part.positions.size() > 1);
    if (sequence.finished_) release(sequence);
  }
  std::erase_if(running_, [](const Sequence* sequence) { return sequence->finished_; });
}

bool Scheduler::has_room() const {
  return batch_.rows.size() < limits_.rows && batch_.logit_count < limits_.logit_rows;
}

// When pages run out, the newest sequences go back to wait. Returns false if this one had to.
bool Scheduler::grow(Sequence& sequence) {
  while (sequence.pages_.size() < pages_needed(sequence)) {
    if (pool_.available() > 0) {
      sequence.pages_.push_back(pool_.take());
      continue;
    }
    Sequence* newest = running_.back();
    running_.pop_back();
    publish(*newest, true);
    release(*newest);
    waiting_.push_front(newest);
    if (newest == &sequence) return false;
  }
  return true;
}

void Scheduler::admit_waiting() {
  for (auto next = waiting_.begin();
       next != waiting_.end() && running_.size() < limits_.sequences && has_room();) {
    Sequence& sequence = **next;
    if (pages_needed(sequence) > pool_.capacity()) {
      refuse(sequence, pool_.capacity());
      sequence.finished_ = true;
      next = waiting_.erase(next);
      continue;
    }
    const std::vector<PagePool::Match> matches = cached_start(sequence);
    const size_t cached = matches.empty() ? 0 : (matches.size() - 1) * page_size + matches.back().tokens;
    if (start_is_on_its_way(sequence, cached)) {
      ++next;
      continue;
    }
    if (!admit(sequence, matches)) return;
    next = waiting_.erase(next);
    running_.push_back(&sequence);
    add_rows(sequence);
  }
}

// Full pages, and then perhaps part of one.
std::vector<PagePool::Match> Scheduler::cached_start(const Sequence& sequence) const {
  const std::span<const TokenId> tokens = reusable(sequence);
  std::vector<PagePool::Match> matches;
  while (matches.size() * page_size < tokens.size()) {
    const PagePool::Match match =
        pool_.find(matches.empty() ? 0 : matches.back().prefix, on_page(tokens, matches.size()));
    if (match.tokens > 0) matches.push_back(match);
    if (match.tokens < page_size) break;
  }
  return matches;
}

// Whether this step computes a good deal more of the sequence's start, so that it pays to wait for it.
bool Scheduler::start_is_on_its_way(const Sequence& sequence, size_t cached) const {
  constexpr size_t worth_waiting = 4;
  return std::ranges::any_of(batch_.parts, [&](const Batch::Part& part) {
    return part.sequence->shares_pages && part.positions.size() >= worth_waiting &&
           common_prefix(reusable(sequence), part.sequence->tokens) >=
               std::max(cached, part.positions.begin) + worth_waiting;
  });
}

bool Scheduler::admit(Sequence& sequence, const std::vector<PagePool::Match>& matches) {
  for (const PagePool::Match& match : matches) {
    if (match.tokens < page_size) break;
    pool_.hold(match.page);
    sequence.pages_.push_back(match.page);
    sequence.prefix_ = match.prefix;
  }
  sequence.full_pages_ = sequence.pages_.size();
  sequence.computed_ = sequence.full_pages_ * page_size;
  if (pool_.available() < pages_needed(sequence) - sequence.full_pages_) {
    release(sequence);
    return false;
  }
  grow(sequence);
  if (matches.size() > sequence.full_pages_) {
    // The source may just have been taken for another use, but nothing is written before the copies.
    const Batch::Copy copy{matches.back().page, sequence.pages_[sequence.full_pages_]};
    if (copy.from != copy.to) batch_.copies.push_back(copy);
    sequence.computed_ += matches.back().tokens;
  }
  return true;
}

void Scheduler::add_rows(Sequence& sequence) {
  const size_t first_position = sequence.computed_;
  const size_t first_logit = batch_.logit_count;
  for (; sequence.computed_ < sequence.tokens.size() && has_room(); ++sequence.computed_) {
    const bool wants_logits = sequence.logit_rows.contains(sequence.computed_);
    batch_.rows.push_back({static_cast<uint32_t>(batch_.parts.size()),
                           static_cast<uint32_t>(sequence.computed_), sequence.tokens[sequence.computed_],
                           wants_logits, sequence.pages_.data()});
    batch_.logit_count += wants_logits ? 1 : 0;
  }
  batch_.parts.push_back(
      {&sequence, {first_position, sequence.computed_}, {first_logit, batch_.logit_count}});
}

void Scheduler::publish(Sequence& sequence, bool partial_page) {
  if (!sequence.shares_pages) return;
  const std::span<const TokenId> computed = std::span(sequence.tokens).first(sequence.computed_);
  size_t& page = sequence.full_pages_;
  for (; page < computed.size() / page_size; ++page) {
    sequence.prefix_ = pool_.publish(sequence.pages_[page], sequence.prefix_, on_page(computed, page));
  }
  if (partial_page && computed.size() % page_size != 0) {
    pool_.publish(sequence.pages_[page], sequence.prefix_, on_page(computed, page));
  }
}

void Scheduler::release(Sequence& sequence) {
  // From the end, so that a page outlasts those that can only be reached through it.
  for (; !sequence.pages_.empty(); sequence.pages_.pop_back()) pool_.release(sequence.pages_.back());
  sequence.computed_ = 0;
  sequence.full_pages_ = 0;
  sequence.prefix_ = 0;
}

}  // namespace attn_run
