// What `heads`, `patch` and `attend` show: tables to read, a line of JSON, or a figure.
#pragma once

#include <string>

#include "attn_run/base/output_file.h"
#include "attn_run/inspect/formula.h"
#include "attn_run/inspect/patching.h"
#include "attn_run/inspect/survey.h"

namespace attn_run {

// The `top` heads by one score, with all of their scores, and then the leaders in each of the others.
std::string survey_table(const Survey& survey, const HeadScoreField& order, size_t top);
std::string survey_json(const Survey& survey);
// `subject` says what was run, such as the model's name.
std::string survey_svg(const Survey& survey, const std::string& subject);

// `tokens` names the positions of a sweep by position, and is otherwise empty.
std::string effects_table(const PatchEffects& effects, const std::vector<std::string>& tokens);
std::string effects_json(const PatchEffects& effects, const std::vector<std::string>& tokens);
std::string effects_svg(const PatchEffects& effects, const std::vector<std::string>& tokens,
                        const std::string& subject);

// If the numbers overflow, nothing is written.
void write_formula_tables(const Formula& formula, OutputFile& file);
void write_formula_json(const Formula& formula, OutputFile& file);

}  // namespace attn_run
