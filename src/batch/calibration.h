// A small model leans towards one label whatever the row says. Batch calibration (Zhou et al., 2023) measures
// that lean as each choice's mean log-probability over some rows, and takes it out of every row's. Here those
// are the input's first rows, so every shard, and every later run, finds the same means.
#pragma once

#include "attn_run/batch/workload.h"
#include "attn_run/engine/engine.h"

namespace attn_run::batch {

// A row's plan, and its choices as they were given, before the row filled any template among them.
struct Labelled {
  std::shared_ptr<const Plan> plan;
  std::vector<std::string> labels;
};

// {"rows": what tells these rows from others, "means": {label: log-probability}}, or null if `go_on` says to
// stop. Rows that fail, or have no choices, are left out.
Json calibrate(Engine& engine, const Records& rows,
               const std::function<Labelled(const std::shared_ptr<const Record>&)>& plan,
               const std::function<bool()>& go_on);

// In the order of `labels`. An Error if those are not the ones that were calibrated.
std::vector<double> calibrated_means(const Json& calibration, std::span<const std::string> labels);

}  // namespace attn_run::batch
