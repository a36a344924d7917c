#pragma once

#include "attn_run/batch/requests.h"

namespace attn_run::batch {

// Each row is a question, or fills the template of one, and may have an `answer`. Its document is `context`,
// or else its field of that name. A result lists the `top` sources. The engine must outlive it.
std::unique_ptr<Workload> make_cite_workload(const Engine& engine, AnswerOptions options,
                                             std::optional<std::string> context, std::optional<size_t> top);

}  // namespace attn_run::batch
