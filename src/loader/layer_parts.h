#pragma once

#include "packer.h"

namespace attn_run {

// Places the norms and matrices of one stack's layers, which the checkpoint numbers from 0.
void add_layers(Packer& packer, const Config& config, const TensorNames& names, Range layers);

}  // namespace attn_run
