#pragma once

#include <functional>

#include "attn_run/batch/requests.h"

namespace attn_run::batch {

// The memory that the witnesses of all tasks share.
struct WitnessBudget {
  uint64_t most = 0;
  uint64_t held = 0;
};

// A task of one answer or, for an OpenAI line, several.
class Answers final : public Task {
 public:
  // Makes the members of the result line.
  using Present = std::function<Json(std::span<const std::unique_ptr<Answer>>)>;

  Answers(const Model& model, const MakeWitness& make_witness, WitnessBudget& budget, Present present)
      : model_(model), make_witness_(make_witness), budget_(budget), present_(std::move(present)) {}

  // `name` is for its files.
  void add(const std::shared_ptr<const Plan>& plan, uint64_t seed, size_t sample, const std::string& name);

  bool advance(Runner& runner) override;
  bool waits_for_memory() const override { return waits_; }
  Json result() const override;
  TokenCount tokens() const override;
  std::span<const TokenId> prompt() const override { return answers_.front()->plan().prompt.ids; }

 private:
  bool admit(size_t index);
  void write_files(size_t index);

  const Model& model_;
  const MakeWitness& make_witness_;
  WitnessBudget& budget_;
  Present present_;
  std::vector<std::unique_ptr<Witness>> witnesses_;  // one for each answer, or none
  std::vector<std::unique_ptr<Answer>> answers_;
  size_t started_ = 0;  // the first so many
  size_t finished_ = 0;
  bool waits_ = false;
  std::vector<std::string> files_;
};

}  // namespace attn_run::batch
