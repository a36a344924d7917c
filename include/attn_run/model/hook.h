#pragma once

#include <span>

#include "attn_run/attention/attention.h"

namespace attn_run {

// The places where a hook may read or change a step, in the order in which a layer reaches them.
enum class Site {
  resid,         // [width], the residual stream entering the layer
  qkv_input,     // [width]
  q,             // [heads * head_width], after any norm and rotation
  k,             // [kv_heads * head_width], likewise, and before it is cached
  v,             // [kv_heads * head_width]
  z,             // [heads * head_width], the input of the output projection
  state_output,  // [mixer_outputs], that input in a layer with a state, which has no q, k, v or z
  attn,          // [width], what attention adds to the residual stream
  cross_input,   // [width]; this and the next five are those of an encoder-decoder's cross-attention
  cross_q,
  cross_k,  // visited at the end of the encoder's step, with the source's rows and the decoder's layer
  cross_v,  // likewise
  cross_z,
  cross_attn,
  up_input,     // [width]
  down_input,   // [ffn_width]
  mlp,          // [width], what the FFN adds
  final_resid,  // [width], the residual stream after a step's last layer
  head_input,   // [width], that after the final norm
};

// A hook is called by one thread at a time, and may see a row again if its sequence is recomputed.
// From z on, the last layer usually has only the rows that want logits.
class Hook {
 public:
  virtual ~Hook() = default;

  // The answer must not change during a step.
  virtual bool wants(Site site, size_t layer) const = 0;

  // Whether the last layer must keep all its rows, up to final_resid.
  virtual bool wants_every_row() const { return false; }

  // values[i] belongs to rows[i]. Columns are padded with zeros, which must stay so.
  virtual void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) = 0;
};

}  // namespace attn_run
