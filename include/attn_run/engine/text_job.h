// A text, or a pair of texts, in; its vector or its class out:
//
//   const TextReader reader(engine.planner().shared_model(), TextTask::embed, {});
//   const auto job = reader.job("A text");
//   engine.submit(job);
//   engine.finish(*job);
//   std::span<const float> vector = job->values();
#pragma once

#include "attn_run/generate/job.h"
#include "attn_run/loader/pipeline.h"

namespace attn_run {

// What is left out is as the model's files say.
struct TextSettings {
  std::optional<std::string> prompt_name;  // one of the model's prompts, to put before each text
  std::optional<std::string> prefix;       // or this
  std::optional<size_t> max_length;        // in tokens
  std::optional<size_t> dimensions;        // the first so many. A vector of length 1 is scaled back to that
  bool normalize = false;

  // From the members of those names. Others are passed over.
  static TextSettings from_json(const Json& object);
  // Null where one is not set.
  Json to_json() const;
};

class TextJob;

// A task and its settings, checked against a model. It is cheap to copy, and safe on several threads.
class TextReader {
 public:
  // An Error that says which command fits, if the model is not for this task.
  TextReader(std::shared_ptr<const Model> model, TextTask task, const TextSettings& settings);

  TextTask task() const;
  const Model& model() const;
  // With the settings applied.
  const Pipeline& pipeline() const;

  // Texts that are too long are cut, the longer one first.
  std::shared_ptr<TextJob> job(std::string_view text, std::optional<std::string_view> pair = {},
                               Hooks hooks = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

class TextJob final : public Job {
 public:
  const std::vector<TokenId>& tokens() const { return sequence_->tokens; }
  size_t truncated_tokens() const { return truncated_tokens_; }

  // The rest are for once it is done, and throw its Error if it failed.
  // The vector, or the logits.
  std::span<const float> values() const;
  // Of a model with one output.
  float score() const;
  // As `classify` prints it, or as `embed` does but for the vector. For dump_json.
  Json to_json() const;

 private:
  friend class TextReader;

  explicit TextJob(TextReader reader) : reader_(std::move(reader)) {}
  Json labels() const;

  TextReader reader_;
  const Sequence* sequence_ = nullptr;
  const std::vector<float>* values_ = nullptr;  // the sequence's
  size_t truncated_tokens_ = 0;
};

}  // namespace attn_run
