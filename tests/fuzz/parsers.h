// Each parser that we wrote, behind one face, for libFuzzer and for replaying what it found.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "attn_run/base/error.h"

namespace attn_run::test {

struct Parser {
  // Parses the input and uses what it gave. Bad input may throw an Error, and nothing else.
  std::function<void(std::string_view)> feed;
  // Good inputs, made from the fixtures.
  std::vector<std::string> seeds;

  bool accepts(std::string_view input) const {
    try {
      feed(input);
      return true;
    } catch (const Error&) {
      return false;
    }
  }
};

Parser safetensors_parser();
Parser model_file_parser();
Parser gguf_parser();
Parser config_parser();
Parser adapter_parser();
Parser tokenizer_parser();
Parser vocabulary_parser();
Parser template_parser();
Parser schema_parser();
Parser regex_parser();
Parser rows_parser();
Parser pipeline_parser();
Parser sentences_parser();

inline const std::map<std::string, Parser (*)()> parsers{
    {"safetensors", safetensors_parser}, {"model_file", model_file_parser}, {"gguf", gguf_parser},
    {"config", config_parser},           {"tokenizer", tokenizer_parser},   {"template", template_parser},
    {"schema", schema_parser},           {"regex", regex_parser},           {"rows", rows_parser},
    {"sentences", sentences_parser},     {"adapter", adapter_parser},       {"pipeline", pipeline_parser},
    {"vocabulary", vocabulary_parser}};

// The first byte of some inputs picks one of `count` cases, from 'A' on. This takes it off.
inline size_t take_case(std::string_view& input, size_t count) {
  if (input.empty()) return 0;
  const auto index = static_cast<unsigned char>(input[0] - 'A');
  input.remove_prefix(1);
  return index % count;
}

inline std::string with_case(size_t index, const std::string& input) {
  return static_cast<char>('A' + index) + input;
}

}  // namespace attn_run::test
