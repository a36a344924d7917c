#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace attn_run::text {

// What a tokenizer.json holds, with its two large parts kept out of the JSON.
struct TokenizerFile {
  struct Merge {
    std::string first;  // "left right", if there is no second
    std::optional<std::string> second;
  };

  std::vector<std::pair<std::string, uint64_t>> vocabulary;
  std::vector<double> scores;  // Unigram's, by id
  std::vector<Merge> merges;
  std::string rest;  // JSON text, in which model.vocab and model.merges are empty
};

TokenizerFile read_tokenizer_json(std::string_view json);

// Older files, which hold one part each: vocab.json, vocab.txt and merges.txt.
void read_vocabulary_json(std::string_view json, TokenizerFile& file);
void read_vocabulary_lines(std::string_view text, TokenizerFile& file);
void read_merge_lines(std::string_view text, TokenizerFile& file);

}  // namespace attn_run::text
