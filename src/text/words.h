// A vocabulary's three ways to turn a word into tokens: BPE (bpe.h), WordPiece and Unigram.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "bpe.h"
#include "rules.h"
#include "tables.h"

namespace attn_run::text {

// Takes the longest piece that fits, again and again. If none does, the whole word is unknown.
class WordPieceEncoder {
 public:
  WordPieceEncoder(const WordContext& context, const WordModel& model);
  void encode(std::string_view word);

 private:
  const WordContext& context_;
  size_t max_characters_;
  uint32_t inner_root_ = PieceTrie::root;  // where the trie is after "##"
};

// Takes the pieces whose scores have the highest sum (the Viterbi algorithm).
class UnigramEncoder {
 public:
  explicit UnigramEncoder(const WordContext& context) : context_(context) {}
  void encode(std::string_view word);

 private:
  // The best way to spell a word up to some byte: its score, and its last piece.
  struct Path {
    double score = 0;
    uint32_t size = 0;  // 0 until there is a way
    TokenId token = no_token;
  };

  void find_paths(std::string_view word);
  void add_unknown_in_reverse(std::string_view text);

  const WordContext& context_;
  std::vector<Path> paths_;
};

// Encodes the words of one text, and remembers those that it has seen.
class WordEncoder {
 public:
  WordEncoder(const WordContext& context, const WordModel& model, size_t text_size);

  void encode(std::string_view word);

 private:
  struct SeenWord {
    std::array<char, 22> text;
    uint8_t size;
    uint8_t id_count;
    size_t first_id;
  };

  void encode_unseen(std::string_view word);

  std::vector<TokenId>& ids_;
  std::variant<BpeEncoder, WordPieceEncoder, UnigramEncoder> encoder_;
  std::vector<SeenWord> seen_;  // by hash; a newer word takes the place
};

}  // namespace attn_run::text
