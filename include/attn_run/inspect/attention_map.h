#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "attn_run/base/matrix.h"
#include "attn_run/base/token.h"
#include "attn_run/inspect/attention_kind.h"
#include "attn_run/kernels/cache.h"
#include "attn_run/text/tokenizer.h"

namespace attn_run {

enum class Merge { mean, max };

// What the model made of one row.
struct Prediction {
  struct Candidate {
    std::string token;
    double probability = 0;
    bool chosen = false;  // it is the output's next token
  };

  size_t position = 0;
  std::vector<Candidate> candidates;  // the likeliest first
};

// One kind of attention in one sequence: what was selected, and a way to compute any of its rows. The weights
// are never held whole, so a writer asks for them a block at a time.
struct AttentionMap {
  struct Layer {
    size_t number = 0;          // within its stack
    std::vector<size_t> heads;  // the selected query heads, ascending
    size_t window = 0;          // a query sees itself and window - 1 keys before it; 0 is all before it
    size_t open_keys = 0;       // unless this is not 0: then there is no mask, and it sees all so many

    Range visible(size_t position) const {
      return open_keys != 0 ? Range{0, open_keys} : visible_keys(position, window);
    }
  };

  // The tokens that an encoder read.
  struct Source {
    std::vector<TokenId> token_ids;
    Transcript transcript;
  };

  std::string model;
  std::string precision;
  AttentionKind kind = AttentionKind::decoder;
  bool has_encoder = false;  // the model does

  // The queries' axis. It is also the keys', unless there is a source.
  std::string text;
  std::vector<TokenId> token_ids;
  std::vector<std::string> tokens;  // valid UTF-8, with a stray byte as <0xE2>
  std::vector<Range> offsets;       // bytes of `text`
  size_t prompt_tokens = 0;

  std::optional<Source> source;  // the keys' axis in cross-attention
  // The keys on which heads park their spare weight: a decoder's first, or those that frame an encoder's
  // text.
  std::vector<size_t> sinks = {0};

  std::vector<Layer> layers;
  Range queries;               // positions
  bool names_choices = false;  // drawings name a row after the token that it chose, as well as its own
  std::optional<Merge> merge;  // if set, each layer has one matrix, merged from its heads
  size_t top_keys = 0;         // if not 0, writers keep only this many keys of each row

  // Fills `out`, [positions.size(), keys], for matrix `matrix` of layers[layer]. Masked cells are 0.
  // `positions` lies within `queries`. Safe to call from several threads; blocks of 6 n rows are fastest.
  std::function<void(size_t layer, size_t matrix, Range positions, Rows out)> compute;

  // These two are empty unless the selection was for a viewer.
  std::function<std::vector<Prediction>(size_t threads)> predict;
  std::vector<AttentionMap> other_kinds;

  size_t matrices(size_t layer) const { return merge ? 1 : layers[layer].heads.size(); }
  const std::vector<std::string>& key_tokens() const { return source ? source->transcript.tokens : tokens; }
  const std::vector<TokenId>& key_ids() const { return source ? source->token_ids : token_ids; }
  size_t keys() const { return key_tokens().size(); }

  // Whether the row chose the next token, as part of the output.
  bool chose_next(size_t position) const {
    return position + 1 >= prompt_tokens && position + 1 < tokens.size();
  }
};

}  // namespace attn_run
