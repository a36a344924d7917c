#pragma once

#include <vector>

#include "attn_run/generate/answer.h"
#include "decoding_rules.h"

namespace attn_run {

class BeamSearch {
 public:
  // A text that has ended.
  struct Ended {
    std::vector<TokenId> output;  // without the end token
    bool stopped = false;         // else it ran out of length
    float score = 0;              // its log-probability over its length to the power of the penalty
  };

  // It adds its beams to the job. Both that and the plan must outlive it.
  BeamSearch(const Plan& plan, Job& job, std::shared_ptr<Hook> editor);

  // Once all beams have finished: forks them for the next token. Returns false if the search is over.
  bool advance();

  // Once it is over. The best has rank 0.
  void write(size_t rank, Result& result) const;

 private:
  class Beam;

  // A beam and one more token.
  struct Candidate {
    Beam* beam;
    TokenId token;
    float logprob;  // of the whole output
  };

  Beam& add_beam();
  std::vector<Candidate> best_candidates() const;
  bool end_if_over(const Candidate& candidate, bool may_win);
  bool completes_stop(std::span<const TokenId> output, TokenId token) const;
  bool can_improve(float best_logprob) const;
  void fork_beams(std::span<const Candidate> chosen);
  float score_of(float logprob, size_t length) const;

  const Plan& plan_;
  const Search& settings_;
  Job& job_;
  std::shared_ptr<Hook> editor_;
  DecodingRules rules_;
  std::span<const TokenId> end_tokens_;
  size_t candidate_count_;    // so many that enough remain if each beam's end tokens are among them
  std::vector<Beam*> beams_;  // all that the job has
  std::vector<Beam*> open_;   // those in use, the best first
  std::vector<Ended> ended_;  // the best first
  size_t written_ = 0;        // by each open beam
};

}  // namespace attn_run
