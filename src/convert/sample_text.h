#pragma once

#include "attn_run/base/progress.h"
#include "attn_run/model/decoder.h"
#include "attn_run/model/model.h"

namespace attn_run {

// Sequences of one length, end to end.
using Texts = Matrix<const TokenId>;

// Common tokens in no order, after those that start every text.
std::vector<TokenId> random_text(const Model& model, size_t length);

// What the model itself writes after random openings, a quarter of them chats if it has a template.
// The openings and the sampling follow from a text's number. Returns [texts, length].
std::vector<TokenId> sample_text(const Model& model, const Compute& compute, Range texts, size_t length,
                                 const Progress& progress);

}  // namespace attn_run
