// The texts that a conversion measures on. It needs no data set: a model that continues text writes its own,
// and any other reads passages that are built in.
#pragma once

#include <vector>

#include "attn_run/base/progress.h"
#include "attn_run/model/decoder.h"
#include "attn_run/model/model.h"

namespace attn_run {

struct Text {
  std::vector<TokenId> tokens;  // what the model's last stack reads
  std::vector<uint8_t> types = {};
  std::vector<TokenId> source = {};  // of an encoder-decoder
  std::vector<size_t> judged = {};   // the positions whose logits tell how close a conversion is
};

using Texts = std::vector<Text>;

class TextSupply {
 public:
  struct Main {
    Texts held_out;
    Texts calibration;
  };

  virtual ~TextSupply() = default;

  // A little, for a first rough model.
  virtual Texts rough() = 0;

  // What must be written is written by `writer`, a quantized model. Calibration has about `tokens`, or more.
  virtual Main main(const Model& writer, size_t tokens) = 0;

  // More than the held-out text, and no part of the calibration, on which errors are smaller.
  virtual Texts for_triage(const Model& writer) = 0;
};

// For a decoder that predicts tokens.
std::unique_ptr<TextSupply> sampled_texts(const Model& model, const Compute& compute,
                                          const Progress& progress);

// For any other model.
std::unique_ptr<TextSupply> built_in_texts(const Model& model, const Compute& compute,
                                           const Progress& progress);

// Positions that are added to the residual must all be seen, or errors pile up on the unseen ones. So for
// such a model, some texts are this long. It is 0 for any other.
size_t positions_to_cover(const Config& config);

// The `index`th of some common tokens, in no order.
TokenId common_token(const Model& model, size_t index);

// What the model writes at temperature 1 after each prompt, which is a text's start or its source.
// A text has at most `length` tokens, and a decoder's has just that many. Seeds count from `first_seed`.
Texts sample_after(const Model& model, const Compute& compute,
                   const std::vector<std::vector<TokenId>>& prompts, size_t length, size_t first_seed,
                   const Progress& progress);

}  // namespace attn_run
