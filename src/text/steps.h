// Normalizers and pre-tokenizers are both chains of a few simple steps.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "attn_run/text/pattern.h"
#include "character_map.h"
#include "unicode.h"

namespace attn_run::text {

// A stretch of valid UTF-8 on its way to the vocabulary.
struct Piece {
  std::string_view text;
  bool starts_input = false;

  Piece part(Range range) const {
    return {text.substr(range.begin, range.size()), starts_input && range.begin == 0};
  }
};

using PieceVisitor = std::function<void(Piece)>;

struct Lowercase {};

struct BertNormalizer {
  bool cleans;          // drops control characters, and makes each white space a space
  bool spaces_chinese;  // so that each ideograph is a word
  bool strips_accents;
  bool lowercases;
};

struct Strip {
  bool left;
  bool right;
};

struct Replace {
  Pattern pattern;
  std::string content;
};

struct Prepend {
  enum class When { always, if_absent, if_absent_at_start };
  std::string content;
  When when;
};

struct ToByteAlphabet {};

struct Split {
  // What becomes of a match.
  enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };
  Pattern pattern;
  Behavior behavior = Behavior::isolated;
  bool invert = false;
};

// Splits at white space, which it drops.
struct SplitWords {
  bool isolates_punctuation = false;
};

using Step = std::variant<NormalForm, Lowercase, BertNormalizer, CharacterMap, Strip, Replace, Prepend,
                          ToByteAlphabet, Split, SplitWords>;

// Visits, in order, the pieces that `steps` make of `piece`. None is empty, and each lives for its visit.
void run_steps(std::span<const Step> steps, Piece piece, const PieceVisitor& visit);

// For steps that do not split.
std::string normalize(std::span<const Step> steps, std::string_view text);

}  // namespace attn_run::text
