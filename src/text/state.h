#pragma once

#include <atomic>
#include <memory>

#include "added_tokens.h"
#include "attn_run/text/tokenizer.h"
#include "bpe.h"
#include "rules.h"
#include "tables.h"

namespace attn_run {

// The block, and the little that is worked out from it on opening.
struct Tokenizer::State {
  State(Bytes block, std::shared_ptr<const void> block_owner);

  std::shared_ptr<const void> owner;
  text::Tables tables;
  text::Rules rules = text::parse_rules(tables.rules(), tables.character_map());
  text::InputRules input =
      rules.input.value_or(text::InputRules{text::plain_frames(tables.prefix(), tables.suffix())});
  text::Alphabet alphabet{tables};
  text::AddedTokens raw_tokens{tables, text::raw_root};
  text::AddedTokens normalized_tokens{tables, text::normalized_root};
  mutable std::atomic_flag warned_of_skipping;
};

}  // namespace attn_run
