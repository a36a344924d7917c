#pragma once

#include "attn_run/engine/engine.h"
#include "attn_run/inspect/ablation.h"

namespace attn_run {

// From `ablate`, `ablate_with`, `baseline` and `stack`; null if nothing is to be ablated. Means are measured
// on the whole model, which runs as `runner` says.
std::shared_ptr<Ablation> make_ablation(const Model& model, const EngineOptions& options,
                                        const RunnerOptions& runner);

}  // namespace attn_run
