// Continuous batching over a paged KV cache. Reading the weights costs the same for one row as for several,
// so a step should be as full as it can be. It takes the next rows of each running sequence, oldest first,
// and fills up with waiting ones, so that a long prompt is prefilled in chunks beside the others' decoding.
//
// Keys and values lie in pages of `page_size` tokens. A page is published under the tokens that lead up to
// it, and a new sequence starts from the pages that match its own start (prefix caching). Full pages are
// shared, and a partly matching one is copied. When pages run out, the newest sequence is preempted: it gives
// its pages back and waits, and often finds them still published when its turn comes.
//
// A step runs one stack. An encoder's step packs whole sequences, which share nothing. The sequences of an
// encoder-decoder wait until their source has had such a step.
//
// An encoded source, and a beam whose siblings are yet to run, rest: they are finished but keep their pages.
// That only saves work. If the pages are taken away, whoever needed them computes them again.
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
  return std::span(sequence.tokens)
      .first(std::min({first_wanted, sequence.hidden_from, sequence.tokens.size() - 1}));
}

std::span<const TokenId> on_page(std::span<const TokenId> tokens, size_t page) {
  const std::span<const TokenId> rest = tokens.subspan(page * page_size);
  return rest.first(std::min(rest.size(), page_size));
}

}  // namespace

void Scheduler::add(Sequence& sequence) {
  if (sequence.state_ != State::fresh) return;
  sequence.state_ = State::queued;
  if (limits_.encoder_rows > 0) sequence.shares_pages = false;
  if (!sequence.source.empty() && sequence.encoded_ == nullptr) join_source(sequence);
  const Sequence* parent = std::exchange(sequence.parent_, nullptr);
  if (parent != nullptr && inherit(sequence, *parent)) return running_.push_back(&sequence);
  if (check_size(sequence)) waiting_.insert(parent != nullptr ? waiting_.begin() : waiting_.end(), &sequence);
}

void Scheduler::drop(Sequence& sequence) {
  if (sequence.state_ == State::gone) return;
  publish(sequence, true);
  if (sequence.state_ == State::queued) std::erase(waiting_, &sequence);
  std::erase(running_, &sequence);
  std::erase(resting_, &sequence);
  retire(sequence);
}

const Batch& Scheduler::schedule() {
  batch_.copies.clear();
  batch_.parts.clear();
  batch_.rows.clear();
  batch_.logit_count = 0;
  batch_.wants_logits = false;
  if (!waiting_.empty() && left_to_encode(*waiting_.front()) != nullptr && has_place()) schedule_encoder();
  if (batch_.rows.empty()) schedule_decoder();
  return batch_;
}

void Scheduler::record() {
  for (const Batch::Part& part : batch_.parts) {
    Sequence& sequence = *part.sequence;
    const bool is_computed = sequence.computed_ == sequence.tokens.size();
    const bool ends = is_computed && !sequence.keeps_pages;
    // The last page is worth publishing after a prompt, and at the end, but not after every token.
    publish(sequence, ends || part.positions.size() > 1);
    recent_.release_before(sequence.recent_, sequence.computed_);
    if (ends) {
      retire(sequence);
    } else if (is_computed) {
      sequence.state_ = State::resting;
      resting_.push_back(&sequence);
    }
  }
  std::erase_if(running_, [](const Sequence* sequence) { return sequence->finished(); });
}

std::optional<Error> Scheduler::error_of(const Sequence& sequence) {
  return sequence.error || sequence.encoded_ == nullptr ? sequence.error : sequence.encoded_->error;
}

bool Scheduler::is_well_stocked() const {
  if (waiting_.size() < limits_.sequences) return false;
  if (limits_.encoder_rows == 0) return true;
  size_t rows = 0;
  return std::ranges::any_of(waiting_, [&](const Sequence* sequence) {
    return (rows += sequence->tokens.size() + sequence->source.size()) >= limits_.rows;
  });
}

Scheduler::SourceKey Scheduler::source_key(const Sequence& sequence) {
  return {sequence.source, sequence.hooks.editor.get(), sequence.hooks.reader.get()};
}

void Scheduler::join_source(Sequence& sequence) {
  EncodedSource& encoded =
      sources_.try_emplace(source_key(sequence), sequence.source, sequence.hooks).first->second;
  encoded.shares_pages = false;
  encoded.keeps_pages = true;
  ++encoded.users;
  sequence.encoded_ = &encoded;
}

// A fork shares all of its parent's pages, until grow() sees that it would write on one (copy on write).
// Returns false if it has to start over.
bool Scheduler::inherit(Sequence& sequence, const Sequence& parent) {
  std::erase(resting_, &sequence);
  const bool can_go_on = parent.computed_ > 0 && left_to_encode(sequence) == nullptr;
  if (!can_go_on || &parent != &sequence) release(sequence);
  if (!can_go_on || &parent == &sequence) return can_go_on;
  sequence.pages_ = parent.pages_;
  for (const PageId page : sequence.pages_) pool_.hold(page);
  recent_.share(parent.recent_, sequence.recent_);
  sequence.computed_ = parent.computed_;
  sequence.full_pages_ = parent.full_pages_;
  sequence.prefix_ = parent.prefix_;
  sequence.is_long_ = parent.is_long_;
  return true;
}

// Finishes it with an error if it could not run even alone.
bool Scheduler::check_size(Sequence& sequence) try {
  const Sequence* text = left_to_encode(sequence);
  if (text != nullptr && text->tokens.size() > limits_.longest_text) {
    fail<Error::Kind::too_long>("a text has {} tokens, but the encoder reads at most {}. Shorten it.",
                                with_commas(text->tokens.size()), with_commas(limits_.longest_text));
  }
  const size_t source_pages = divide_up(sequence.source.size(), page_size);
  if (source_pages + pages_needed(sequence) <= pool_.capacity()) return true;
  fail<Error::Kind::too_long>(
      "a sequence of {} tokens does not fit in the cache, which holds {}{}. Raise `cache_size`, or free some "
      "memory.",
      with_commas(sequence.tokens.size()),
      with_commas((pool_.capacity() - std::min(pool_.capacity(), source_pages)) * page_size),
      source_pages > 0 ? " beside its source" : "");
} catch (const Error& error) {
  sequence.error = error;
  retire(sequence);
  return false;
}

// What the encoder has yet to read for a waiting sequence: its source, the sequence itself, or nothing.
Sequence* Scheduler::left_to_encode(Sequence& sequence) const {
  if (limits_.encoder_rows == 0) return nullptr;
  Sequence* text = sequence.encoded_ != nullptr ? sequence.encoded_ : &sequence;
  return text->computed_ == 0 ? text : nullptr;
}

// Sources are encoded before their sequences have a place, so that the step is full.
void Scheduler::schedule_encoder() {
  batch_.stack = Stack::encoder;
  size_t promised = running_.size();  // pages that the decoder may soon need
  for (auto next = waiting_.begin(); next != waiting_.end();) {
    Sequence& sequence = **next;
    Sequence* text = left_to_encode(sequence);
    if (text != nullptr) {
      const size_t most_rows = 2 * batch_.rows.size() < limits_.rows ? limits_.encoder_rows : limits_.rows;
      if (text != &sequence) promised += pages_needed(sequence);
      if (batch_.rows.size() + text->tokens.size() > most_rows) return;
      if (!find_pages(pages_needed(*text) + promised, sequence)) return;
      grow(*text);
      add_rows(*text);
    }
    next = text == &sequence ? waiting_.erase(next) : next + 1;
  }
}

void Scheduler::schedule_decoder() {
  batch_.stack = Stack::decoder;
  for (Sequence* sequence : running_) settle_length(*sequence);
  const size_t were_running = running_.size();
  for (size_t i = 0; i < running_.size() && has_room() && grow(*running_[i]); ++i) add_rows(*running_[i]);
  if (running_.size() == were_running) admit_waiting();
}

bool Scheduler::has_place() const {
  return static_cast<size_t>(std::ranges::count(running_, false, &Sequence::is_extra)) < limits_.sequences;
}

bool Scheduler::has_room() const {
  return batch_.rows.size() < limits_.rows &&
         (batch_.logit_count < limits_.logit_rows || !batch_.wants_logits);
}

void Scheduler::admit_waiting() {
  for (auto next = waiting_.begin(); next != waiting_.end() && has_place() && has_room();) {
    Sequence& sequence = **next;
    if (left_to_encode(sequence) != nullptr) return;
    settle_length(sequence);
    const std::vector<PagePool::Match> matches = cached_start(sequence);
    if (start_is_on_its_way(sequence, matched_tokens(matches))) {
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
    const PagePool::Match match = pool_.find(matches.empty() ? sequence.prefix_ : matches.back().prefix,
                                             on_page(tokens, matches.size()));
    if (match.tokens > 0) matches.push_back(match);
    if (match.tokens < page_size) break;
  }
  recent_.trim(matches, tokens);
  return matches;
}

// Whether this step computes a good deal more of the sequence's start, so that it pays to wait for it.
bool Scheduler::start_is_on_its_way(const Sequence& sequence, size_t cached) const {
  const size_t worth_waiting = limits_.recent.has_state ? page_size : 4;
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
  sequence.computed_ = matched_tokens(matches);
  const std::optional<PageId> recent_original = recent_.adopt(sequence.recent_, matches, sequence.tokens);
  if (!find_pages(pages_needed(sequence) - sequence.full_pages_, sequence)) {
    release(sequence);
    return false;
  }
  grow(sequence);
  // The original may just have been taken for another use, but nothing is written before the copies.
  const auto copy_open_page = [&](PageId from, const std::vector<PageId>& pages, PagePart part) {
    const PageId to = pages[sequence.full_pages_];
    if (from != to) batch_.copies.push_back({from, to, matches.back().tokens, part});
  };
  if (matches.size() > sequence.full_pages_)
    copy_open_page(matches.back().page, sequence.pages_, PagePart::lasting);
  if (recent_original) copy_open_page(*recent_original, sequence.recent_.pages, PagePart::recent);
  return true;
}

void Scheduler::add_rows(Sequence& sequence) {
  const bool goes_whole = batch_.stack == Stack::encoder;
  const Sequence* source = goes_whole ? &sequence : sequence.encoded_;
  Row row{.sequence = static_cast<uint32_t>(batch_.parts.size()),
          .pages = sequence.pages_.data(),
          .recent_pages = sequence.recent_.pages.data()};
  if (source != nullptr) {
    row.source_length = static_cast<uint32_t>(source->tokens.size());
    row.source_pages = source->pages_.data();
  }
  row.is_long = sequence.is_long_;
  const size_t first_position = sequence.computed_;
  const size_t first_logit = batch_.logit_count;
  for (size_t& at = sequence.computed_; at < sequence.tokens.size() && (goes_whole || has_room()); ++at) {
    row.position = static_cast<uint32_t>(at);
    row.token = sequence.tokens[at];
    row.type = at < sequence.types.size() ? sequence.types[at] : 0;
    if (at >= sequence.hidden_from) row.hidden_keys = sequence.hidden_keys;
    row.wants_logits = sequence.logit_rows.contains(at) && !sequence.skips(at);
    batch_.rows.push_back(row);
    batch_.logit_count += row.wants_logits ? 1 : 0;
    batch_.wants_logits = batch_.wants_logits || (row.wants_logits && !sequence.reads_states);
  }
  batch_.parts.push_back(
      {&sequence, {first_position, sequence.computed_}, {first_logit, batch_.logit_count}});
}

// That this step may have room for.
Range Scheduler::next_positions(const Sequence& sequence) const {
  const size_t room = limits_.rows - std::min(limits_.rows, batch_.rows.size());
  return {sequence.computed_, std::min(sequence.tokens.size(), sequence.computed_ + room)};
}

// With longrope, all of a sequence's keys change when it grows past a length. It then starts over, as it does
// in transformers.
void Scheduler::settle_length(Sequence& sequence) {
  const bool is_long = sequence.tokens.size() > limits_.short_length;
  if (std::exchange(sequence.is_long_, is_long) != is_long) release(sequence);
}

// Gives it pages of its own for all the tokens that it has yet to compute. When pages run out, others give
// theirs up. Returns false if this one had to.
bool Scheduler::grow(Sequence& sequence) {
  std::vector<PageId>& pages = sequence.pages_;
  const size_t open_page = sequence.computed_ / page_size;
  const auto must_copy = [&] { return open_page < pages.size() && pool_.is_shared(pages[open_page]); };
  const auto lacks_recent = [&] {
    return recent_.missing(sequence.recent_, next_positions(sequence)) > recent_.available();
  };
  while (lacks_recent() || must_copy() || pages.size() < pages_needed(sequence)) {
    if (lacks_recent() || pool_.available() == 0) {
      if (evict_resting(sequence)) continue;
      const bool is_newest = running_.back() == &sequence;
      preempt_newest();
      if (is_newest) return false;
    } else if (must_copy()) {
      batch_.copies.push_back({pages[open_page], pool_.take(), sequence.computed_ % page_size});
      pool_.release(std::exchange(pages[open_page], batch_.copies.back().to));
    } else {
      pages.push_back(pool_.take());
    }
  }
  recent_.grow(sequence.recent_, next_positions(sequence), batch_.copies);
  return true;
}

// A newcomer waits for its pages, unless nothing else would run.
bool Scheduler::find_pages(size_t count, const Sequence& newcomer) {
  while (pool_.available() < count ||
         recent_.available() < recent_.missing(newcomer.recent_, next_positions(newcomer))) {
    if (!running_.empty() || !batch_.rows.empty() || !evict_resting(newcomer)) return false;
  }
  return true;
}

// Takes the pages of the latest that rests, unless it is a source in use. Returns whether there was one.
bool Scheduler::evict_resting(const Sequence& needy) {
  const auto latest = std::find_if(resting_.rbegin(), resting_.rend(), [&](const Sequence* resting) {
    const auto reads_it = [&](const Sequence* sequence) { return sequence->encoded_ == resting; };
    return !reads_it(&needy) && std::ranges::none_of(running_, reads_it);
  });
  if (latest == resting_.rend()) return false;
  release(**latest);
  resting_.erase(std::prev(latest.base()));
  return true;
}

void Scheduler::preempt_newest() {
  Sequence& newest = *running_.back();
  running_.pop_back();
  publish(newest, true);
  release(newest);
  if (check_size(newest)) waiting_.push_front(&newest);
}

void Scheduler::publish(Sequence& sequence, bool partial_page) {
  if (!sequence.shares_pages) return;
  const std::span<const TokenId> computed =
      std::span(sequence.tokens).first(std::min(sequence.computed_, sequence.hidden_from));
  size_t& page = sequence.full_pages_;
  const auto publish_page = [&] {
    recent_.publish(sequence.recent_, page, sequence.prefix_, on_page(computed, page));
    return pool_.publish(sequence.pages_[page], sequence.prefix_, on_page(computed, page));
  };
  for (; page < computed.size() / page_size; ++page) sequence.prefix_ = publish_page();
  if (partial_page && computed.size() % page_size != 0) publish_page();
}

void Scheduler::release(Sequence& sequence) {
  // From the end, so that a page outlasts those that can only be reached through it.
  for (; !sequence.pages_.empty(); sequence.pages_.pop_back()) pool_.release(sequence.pages_.back());
  recent_.release(sequence.recent_);
  sequence.computed_ = 0;
  sequence.full_pages_ = 0;
  sequence.prefix_ = sequence.is_long_ ? PagePool::long_start : 0;
}

// A source goes with the last of its sequences.
void Scheduler::retire(Sequence& sequence) {
  release(sequence);
  sequence.state_ = State::gone;
  EncodedSource* encoded = std::exchange(sequence.encoded_, nullptr);
  if (encoded == nullptr || --encoded->users > 0) return;
  release(*encoded);
  std::erase(resting_, encoded);
  sources_.erase(source_key(sequence));
}

}  // namespace attn_run
