#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint.h"

namespace attn_run {

// Finds a tensor in a checkpoint by the name that it has in a model that transformers loaded, which may have
// another prefix, another name for its head, or a vision tower.
class TensorPlaces {
 public:
  TensorPlaces(const Architecture& architecture, const Checkpoint& checkpoint)
      : architecture_(architecture), names_(architecture.names), checkpoint_(checkpoint) {}

  bool is_embedding(std::string_view name) const;
  bool is_head(std::string_view name) const;
  // Whether it has a row for each token.
  bool is_table(std::string_view name) const;
  bool is_inputs_first(std::string_view name) const;

  // Its name in the checkpoint, or else the one that it would have.
  std::string of(std::string_view name) const;

  // The places of the embedding and of all that is tied to it, be they in the checkpoint or not.
  std::vector<std::string> tied() const;

 private:
  std::vector<std::string_view> embeddings() const;
  std::string bare(std::string_view name) const;
  std::optional<std::string> find(std::string_view module, std::string_view part) const;

  const Architecture& architecture_;
  const TensorNames& names_;
  const Checkpoint& checkpoint_;
};

}  // namespace attn_run
