#pragma once

#include <filesystem>
#include <string>

#include "attn_run/convert/convert.h"

namespace attn_run {

// ATTN_RUN_CACHE, or else attn-run in the XDG cache.
std::filesystem::path conversion_cache();

// Loads a model to run in `precision`. For q8 and q4 that is the file which convert_model gives: it is made
// in `cache` when it is first needed, and again if it is damaged or the model's files have changed. Processes
// may share a cache. An m.bin that has the precision is used as it is, and one that has another is an Error.
Model load_model_as(const std::string& name, Precision precision, const LoadOptions& options,
                    const std::filesystem::path& cache = conversion_cache());

}  // namespace attn_run
