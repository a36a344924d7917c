// The workload of `score --input`: how likely is each row's continuation, choice or text?
#pragma once

#include "attn_run/batch/workload.h"
#include "attn_run/model/model.h"

namespace attn_run::batch {

struct ScoreOptions {
  std::optional<bool> bos;
  Keep keep;
};

// The model must outlive it.
std::unique_ptr<Workload> make_score_workload(const Model& model, ScoreOptions options);

}  // namespace attn_run::batch
