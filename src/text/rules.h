#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frame.h"
#include "steps.h"

namespace attn_run::text {

// How tokens become text again.
struct Decoding {
  // What the start of a text loses, to undo a prepended space. WordPiece leaves the first token `as_spelled`.
  enum class Start { kept, one_space, first_token_spaces, as_spelled };

  bool joins_with_spaces = false;
  std::optional<std::string> inner_prefix = {};  // "##" takes the place of that space
  std::vector<Replace> replacements;
  bool byte_alphabet = false;
  bool byte_tokens = false;  // <0x0A> is one byte
  Start start = Start::kept;
  bool cleans_up_spaces = false;  // in the whole text, by space_cleanups
};

// How transformers takes the spaces out again that splitting put before punctuation. In this order.
inline constexpr std::pair<std::string_view, std::string_view> space_cleanups[] = {
    {" .", "."},     {" ?", "?"},   {" !", "!"},   {" ,", ","},     {" ' ", "'"},
    {" n't", "n't"}, {" 'm", "'m"}, {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};

// How a word becomes tokens.
struct WordModel {
  enum class Kind { bpe, word_piece, unigram };

  Kind kind = Kind::bpe;
  std::string inner_prefix = {};   // WordPiece: what starts a piece that does not start its word
  size_t max_word_characters = 0;  // WordPiece: a longer word is unknown
};

// What only a model that reads pairs or masks keeps.
struct InputRules {
  Frames frames;
  std::optional<size_t> mask = {};
  bool cuts_starts = false;  // of texts that are too long, rather than their ends
};

struct Rules {
  std::vector<Step> normalizer;
  std::vector<Step> pre_tokenizer;
  WordModel model;
  Decoding decoding;
  std::optional<InputRules> input;
};

// From a JSON object with the `normalizer`, `pre_tokenizer` and `decoder` of a tokenizer.json, and where they
// apply its `model`, our `input` and `clean_up_spaces`. A Precompiled normalizer reads `character_map`, which
// must outlive the rules.
Rules parse_rules(std::string_view json, std::string_view character_map);

}  // namespace attn_run::text
