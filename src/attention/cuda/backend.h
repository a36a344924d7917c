#pragma once

#include "attn_run/attention/attention.h"
#include "device.h"

namespace attn_run::cuda {

// make_cuda_attention, on a device that the caller has opened.
std::unique_ptr<Attention> make_backend(std::shared_ptr<Device> device, const AttentionShape& shape,
                                        const AttentionLimits& limits);

}  // namespace attn_run::cuda
