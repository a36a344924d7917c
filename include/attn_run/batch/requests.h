// What can be done with a file of rows: answering, scoring, embedding or classifying them.
#pragma once

#include <filesystem>

#include "attn_run/batch/workload.h"
#include "attn_run/engine/engine.h"
#include "attn_run/engine/score_job.h"
#include "attn_run/engine/text_job.h"

namespace attn_run::batch {

// Stands in a dump's path for a name that is unique in the input, and safe as a file name.
inline constexpr std::string_view id_mark = "{id}";

// What becomes of each answer's attention.
struct Dumps {
  Selection selection;
  std::vector<std::filesystem::path> paths;
  uint64_t max_bytes = 0;                                                  // of each
  std::vector<std::filesystem::path> in_use;                               // the files that none may replace
  std::function<void(const std::string& name, const AttentionMap&)> show;  // may be empty
};

struct AnswerOptions {
  Request defaults;                            // its prompt has no content, or messages that are templates
  std::optional<std::string> prompt_template;  // Jinja source
  Keep keep;
  std::optional<std::string> truncate;  // a field's name
  bool drew_seed = false;  // that of `defaults` is random, so the one that the output file records goes first
  std::optional<Dumps> dumps;
  size_t calibrate = 0;  // on so many of the first rows
};

// Each row fills a template, is a request, or is an OpenAI batch line. The engine must outlive it.
std::unique_ptr<Workload> make_answer_workload(const Engine& engine, AnswerOptions options);

// Each row is a ScoreJob. The model must outlive it.
std::unique_ptr<Workload> make_score_workload(const Model& model, const ScoreOptions& options, Keep keep);

// Whether a text is meant as a template.
bool has_braces(std::string_view text);

struct TextRowOptions {
  // Jinja source. With neither, a row has `text`, and perhaps `pair`.
  std::optional<std::string> text_template;
  std::optional<std::string> pair_template;
  Keep keep;
  TextSettings settings;  // the reader's
  std::optional<Dumps> dumps = std::nullopt;
};

// Each row is a TextJob. The engine must outlive it.
std::unique_ptr<Workload> make_text_workload(const Engine& engine, TextReader reader, TextRowOptions options);

}  // namespace attn_run::batch
