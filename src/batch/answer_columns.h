#pragma once

#include "attn_run/batch/requests.h"

namespace attn_run::batch {

// What a table shows of each answer. `settings` are the fields with which rows set something themselves.
std::vector<Column> answer_columns(const AnswerOptions& options, bool choices_are_templates,
                                   std::span<const std::string> settings);

}  // namespace attn_run::batch
