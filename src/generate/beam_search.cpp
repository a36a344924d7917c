// Beam search, as transformers does it. The k likeliest texts so far are each a sequence. In a round, each
// lists its best next tokens, in parallel with all other sequences of the step. Then the lists are merged. Of
// the best k candidates, those that end a text are set aside as results. The best k that do not are the next
// round's beams.
//
// A beam goes on in place with its best child, so only a second child needs a copy, and that of one page.
// Scores are f32, as transformers' are. Ties go to the better beam, and then to the lower id.
#include "beam_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "attn_run/base/math.h"
#include "attn_run/generate/logits.h"
#include "stop_text.h"

namespace attn_run {
namespace {

void log_softmax(const Kernels& kernels, std::span<float> logits) {
  const auto normalizer = static_cast<float>(log_normalizer(kernels, logits));
#pragma omp simd
  for (size_t i = 0; i < logits.size(); ++i) logits[i] -= normalizer;
}

// Returns whether a stop string cut the text.
bool decode_until_stop(StreamDecoder decoder, std::span<const TokenId> tokens,
                       std::span<const std::string> stops, std::string& text) {
  return std::ranges::any_of(
             tokens, [&](TokenId token) { return append_until_stop(text, decoder.push(token), stops); }) ||
         append_until_stop(text, decoder.finish(), stops);
}

}  // namespace

class BeamSearch::Beam final : public Sequence {
 public:
  explicit Beam(const BeamSearch& search)
      : Sequence(search.plan_.start(), {search.editor_}), search_(search) {
    source = search.plan_.source();
    logit_rows = {tokens.size() - 1, tokens.size()};
    keeps_pages = true;
  }

  std::span<const TokenId> output() const { return std::span(tokens).subspan(search_.plan_.start().size()); }

  float logprob = 0;
  std::vector<Candidate> candidates;  // the best first

 private:
  // Bans and penalties come after the softmax, so they raise no other token's probability.
  void read(size_t position, Rows logits, const Compute& compute) override {
    const Kernels& kernels = *compute.kernels;
    const std::span<float> next = logits[0];
    check_logits(kernels, next, position);
    log_softmax(kernels, next);
    search_.rules_.add_biases(tokens, next);
    Sampler penalties(search_.plan_.sampling, 0, search_.plan_.start());
    for (const TokenId token : output()) penalties.accept(token);
    penalties.adjust(next);
    search_.rules_.ban_and_force(tokens, next);
    if (search_.settings_.renormalizes && std::isfinite(kernels.maximum(next))) log_softmax(kernels, next);

    candidates.clear();
    for (const TokenId token : best_tokens(kernels, next, search_.candidate_count_)) {
      if (std::isfinite(next[token])) candidates.push_back({this, token, logprob + next[token]});
    }
  }

  const BeamSearch& search_;
};

BeamSearch::BeamSearch(const Plan& plan, Job& job, std::shared_ptr<Hook> editor)
    : plan_(plan),
      settings_(plan.search),
      job_(job),
      editor_(std::move(editor)),
      rules_(plan),
      end_tokens_(plan.request.ignore_eos ? std::span<const TokenId>() : plan.model->defaults.end_tokens),
      candidate_count_(std::max<size_t>(2, 1 + end_tokens_.size()) * settings_.beams) {
  open_.push_back(&add_beam());
}

bool BeamSearch::advance() {
  const std::vector<Candidate> candidates = best_candidates();
  std::vector<Candidate> chosen;
  for (size_t rank = 0; rank < candidates.size() && chosen.size() < settings_.beams; ++rank) {
    if (!end_if_over(candidates[rank], rank < settings_.beams)) chosen.push_back(candidates[rank]);
  }
  ++written_;
  if (chosen.empty() || !can_improve(chosen.front().logprob)) return false;
  fork_beams(chosen);
  return true;
}

void BeamSearch::write(size_t rank, Result& result) const {
  if (rank >= ended_.size())
    fail("the logit bias and the bans leave beam search only {} texts to choose from", ended_.size());
  const Ended& winner = ended_[rank];
  decode_until_stop({plan_.model->tokenizer, plan_.continues_text()}, winner.output, rules_.stops(),
                    result.text);
  result.token_ids = winner.output;
  result.stopped = winner.stopped;
  result.beam_score = winner.score;
}

BeamSearch::Beam& BeamSearch::add_beam() {
  Beam& beam = job_.add<Beam>(*this);
  beam.is_extra = !beams_.empty();
  return *beams_.emplace_back(&beam);
}

std::vector<BeamSearch::Candidate> BeamSearch::best_candidates() const {
  std::vector<Candidate> all;
  for (const Beam* beam : open_) all.insert(all.end(), beam->candidates.begin(), beam->candidates.end());
  std::ranges::stable_sort(all, std::greater(), &Candidate::logprob);
  all.resize(std::min(all.size(), candidate_count_));
  return all;
}

// Returns whether the candidate's text ends here.
bool BeamSearch::end_if_over(const Candidate& candidate, bool may_win) {
  const std::span<const TokenId> output = candidate.beam->output();
  const bool is_end_token = std::ranges::count(end_tokens_, candidate.token) > 0;
  const bool stopped = is_end_token ? !rules_.is_cut_off(written_) : completes_stop(output, candidate.token);
  if (!stopped && written_ + 1 < plan_.max_tokens) return false;
  if (!may_win) return true;
  Ended text{{output.begin(), output.end()}, stopped, score_of(candidate.logprob, written_ + 1)};
  if (!is_end_token) text.output.push_back(candidate.token);
  const auto place = std::ranges::upper_bound(ended_, text.score, std::greater(), &Ended::score);
  ended_.insert(place, std::move(text));
  if (ended_.size() > settings_.beams) ended_.pop_back();
  return true;
}

// The output holds no stop string yet, so only its last tokens can be part of one.
bool BeamSearch::completes_stop(std::span<const TokenId> output, TokenId token) const {
  size_t longest = 0;
  for (const std::string& stop : rules_.stops()) longest = std::max(longest, stop.size());
  if (longest == 0) return false;
  const std::span<const TokenId> last = output.last(std::min(longest, output.size()));
  std::string text;
  return decode_until_stop({plan_.model->tokenizer, last.size() < output.size() || plan_.continues_text()},
                           joined({last.begin(), last.end()}, {&token, 1}), rules_.stops(), text);
}

bool BeamSearch::can_improve(float best_logprob) const {
  if (ended_.size() < settings_.beams) return true;
  if (settings_.stop == Search::Stop::early) return false;
  const bool length_helps = settings_.stop == Search::Stop::certain && settings_.length_penalty > 0;
  return score_of(best_logprob, length_helps ? plan_.max_tokens : written_) > ended_.back().score;
}

void BeamSearch::fork_beams(std::span<const Candidate> chosen) {
  std::vector<Beam*> spare = beams_;
  for (const Candidate& child : chosen) std::erase(spare, child.beam);
  open_.clear();
  for (const Candidate& child : chosen) {
    const bool is_first_child = std::ranges::count(open_, child.beam) == 0;
    if (!is_first_child && spare.empty()) spare.push_back(&add_beam());
    open_.push_back(is_first_child ? child.beam : spare.back());
    if (!is_first_child) spare.pop_back();
  }
  // The first child comes last, since it changes its parent.
  for (size_t i = chosen.size(); i-- > 0;) {
    open_[i]->fork(*chosen[i].beam, chosen[i].token);
    open_[i]->logprob = chosen[i].logprob;
  }
}

float BeamSearch::score_of(float logprob, size_t length) const {
  return static_cast<float>(logprob / math::pow(static_cast<double>(length), settings_.length_penalty));
}

}  // namespace attn_run
