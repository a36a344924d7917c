#pragma once

#include "attn_run/base/progress.h"
#include "attn_run/model/decoder.h"
#include "attn_run/model/model.h"

namespace attn_run {

// Sequences of one length, end to end.
using Texts = Matrix<const TokenId>;

// What the model itself writes after random openings, half of them chats if it has a template.
// Returns [count, length].
std::vector<TokenId> sample_text(const Model& model, const Compute& compute, size_t count, size_t length,
                                 const Progress& progress);

}  // namespace attn_run
