#pragma once

#include "attn_run/generate/answer.h"
#include "decoding_rules.h"
#include "speculator.h"

namespace attn_run {

// Writes a continuation. Its tokens are the prompt, the output so far and perhaps a draft of what follows.
// A draft token is kept only if it is the one that the sampler picks there, so drafts change no result.
class Generation final : public Sequence {
 public:
  // It writes into `result`. Both that and the plan must outlive it.
  Generation(const Plan& plan, uint64_t seed, Result& result, Hooks own);

  // The start of the result's text that can no longer change.
  std::string_view settled_text() const;

  // Once it is finished: an Error if it ended in the middle of its JSON, or before its regex matched.
  void check_complete() const;

 private:
  void read(size_t position, Rows logits, const Compute& compute) override;
  size_t best_logits() const override;
  Drafting* drafting() override;

  void read_row(size_t position, std::span<float> logits, const Kernels& kernels);
  TokenId pick(size_t position, std::span<float> logits, const Kernels& kernels);
  void append(TokenId token);
  void append_forced_tokens();
  void end(bool stopped);
  void record_logprobs(std::span<const float> logits, TokenId token, const Kernels& kernels);
  void ask_for_rows();

  // Of the prompt and the output.
  size_t length() const { return plan_.start().size() + result_.token_ids.size(); }

  const Plan& plan_;
  const Model& model_;
  Result& result_;
  DecodingRules rules_;
  Sampler sampler_;
  StreamDecoder decoder_;
  std::optional<SchemaMatcher> matcher_;
  Drafting drafting_{sampler_};
  bool ended_ = false;
};

}  // namespace attn_run
