#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "attn_run/convert/convert.h"

namespace attn_run {

// ATTN_RUN_CACHE, or else attn-run in the XDG cache.
std::filesystem::path conversion_cache();

// Loads a model to run in `precision`. For q8 and q4 that is the file which convert_model gives: it is made
// in `cache` when it is first needed, and again if it is damaged or the model's files have changed. Processes
// may share a cache. An m.bin that is already quantized comes back as it is, whatever its precision.
Model load_model_as(const std::string& name, Precision precision, const LoadOptions& options,
                    const std::filesystem::path& cache = conversion_cache());

// Of a whole exact run that has done `fraction` of its work, if that is known, in `elapsed` seconds. Nothing
// while it is too early to tell, or if the run is too short for it to matter.
std::optional<double> seconds_that_q8_would_save(double elapsed, std::optional<double> fraction);

}  // namespace attn_run
