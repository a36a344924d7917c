#pragma once

#include <span>

#include "attn_run/attention/attention.h"

namespace attn_run {

// The places where a hook may read or change a step, in the order in which a layer reaches them.
enum class Site {
  resid,       // [width], the residual stream entering the layer
  qkv_input,   // [width]
  q,           // [heads * head_width], after any norm and rotation
  k,           // [kv_heads * head_width], likewise, and before it is cached
  v,           // [kv_heads * head_width]
  z,           // [heads * head_width], the input of the output projection
  attn,        // [width], what attention adds to the residual stream
  up_input,    // [width]
  down_input,  // [ffn_width]
  mlp,         // [width], what the FFN adds
  head_input,  // [width], in the last layer only
};

// A hook is called by one thread at a time, and may see a row again if its sequence is recomputed.
// From z on, the last layer has only the rows that want logits.
class Hook {
 public:
  virtual ~Hook() = default;

  // The answer must not change during a step.
  virtual bool wants(Site site, size_t layer) const = 0;

  // values[i] belongs to rows[i]. Columns are padded with zeros, which must stay so.
  virtual void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) = 0;
};

}  // namespace attn_run
