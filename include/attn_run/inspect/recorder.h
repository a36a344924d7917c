#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "attn_run/generate/plan.h"
#include "attn_run/inspect/attention_map.h"
#include "attn_run/inspect/head_set.h"
#include "attn_run/model/hook.h"
#include "attn_run/model/model.h"

namespace attn_run {

// Which rows of an attention matrix.
struct Queries {
  enum class Kind { all, last, generated, answer, range };

  Kind kind = Kind::all;
  Range range;

  // "all", "last", "generated", "answer", "A" or "A-B"; anything else is a usage error.
  static Queries parse(std::string_view text);

  // Their positions in a sequence of `tokens`, cut to its end.
  Range in(size_t prompt_tokens, size_t tokens) const;
};

struct Selection {
  HeadSet heads;
  Queries queries;
  std::optional<Merge> merge;
  size_t top_keys = 0;
  std::optional<AttentionKind> kind = std::nullopt;  // for choose_kind
  // A viewer also shows the model's predictions, and the same heads in its other kinds of attention.
  bool for_viewer = false;
};

// What is known of a sequence before it runs.
struct Extent {
  size_t prompt_tokens = 0;          // of the decoder
  size_t most_tokens = 0;            // likewise, with the output
  std::vector<TokenId> source = {};  // what the encoder reads, if there is one

  static Extent of_answer(const Plan& plan);
  // Of a text that the model only reads, with its first stack.
  static Extent of_text(const Config& config, std::vector<TokenId> text);
};

class Recording;
class Predictor;

// Keeps one sequence's queries and keys for the selected heads, which is linear in its length. Weights are
// recomputed from them on demand, by the attention kernel's own code.
class Recorder final : public Hook {
 public:
  // A usage error if the sequence cannot reach the selected queries.
  Recorder(const Model& model, const Kernels& kernels, const Selection& selection, const Extent& extent);

  // A map with the selection alone, as if the sequence had its most tokens.
  AttentionMap outline() const;
  size_t most_tokens() const;

  // The memory that it then takes, with the sequence's pages of the cache, which are shared with no other.
  size_t most_bytes() const;

  // Once the sequence has run. `token_ids` are its decoder's, if it has one. The map shares what was kept.
  AttentionMap map(std::span<const TokenId> token_ids = {}) const;

  bool wants(Site site, size_t layer) const override;
  bool wants_every_row() const override;
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

 private:
  std::vector<std::shared_ptr<Recording>> recordings_;  // of the selected kind, and then of any others
  std::shared_ptr<Predictor> predictor_;                // may be null
  size_t cache_bytes_;
};

}  // namespace attn_run
