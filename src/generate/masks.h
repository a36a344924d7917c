// An encoder writes no text, but can say what stands where its text has a mask. Each mask is filled by
// itself, from one pass in which the others are still masks, as in transformers' fill-mask.
#pragma once

#include <string>

#include "attn_run/generate/answer.h"

namespace attn_run {

// Sets the plan's prompt and masks, and its choices, which are one token each.
void plan_masks(Plan& plan);

// Writes a token for each mask into `result`, or else the choices' log-probabilities.
class MaskFilling final : public Sequence {
 public:
  // The plan and the result must outlive it.
  MaskFilling(const Plan& plan, uint64_t seed, Result& result, Hooks own);

 private:
  bool skips(size_t position) const override;
  void read(size_t position, Rows logits, const Compute& compute) override;

  const Plan& plan_;
  uint64_t seed_;
  Result& result_;
};

// The plan's text with these tokens in place of its masks, and without special tokens.
std::string filled_text(const Plan& plan, std::span<const TokenId> fills);

}  // namespace attn_run
