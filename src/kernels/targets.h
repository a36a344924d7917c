// simd/target.cpp is compiled once for each of these that the architecture has.
#pragma once

#include "attn_run/kernels/kernels.h"

// clang-format off
namespace attn_run::avx512_vnni { extern const Kernels kernels; }
namespace attn_run::avx2_vnni { extern const Kernels kernels; }
namespace attn_run::avx2 { extern const Kernels kernels; }
namespace attn_run::neon_sdot { extern const Kernels kernels; }
namespace attn_run::neon { extern const Kernels kernels; }
namespace attn_run::portable { extern const Kernels kernels; }
// clang-format on
