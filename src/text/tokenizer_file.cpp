#include "tokenizer_file.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/json.h"
#include "unicode.h"

namespace attn_run::text {
namespace {

// Takes the two large parts straight from parser events, and copies everything else.
class Reader final : public nlohmann::json_sax<Json> {
 public:
  explicit Reader(TokenizerFile& file) : file_(file) {}

  // For a file that is the vocabulary alone.
  void start_at_vocabulary() {
    depth_ = 2;
    in_model_ = true;
    key_ = "vocab";
  }

  bool null() override { return copy(nullptr); }
  bool boolean(bool value) override { return copy(value); }
  bool number_integer(int64_t value) override { return number(value); }
  bool number_float(double value, const std::string& /*text*/) override { return number(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open('{'); }
  bool start_array(size_t /*size*/) override { return open('['); }
  bool end_object() override { return close('}'); }
  bool end_array() override { return close(']'); }
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

  bool key(std::string& name) override {
    if (depth_ == 1) in_model_ = name == "model";
    if (part_ == Part::rest) file_.rest += Json(name).dump() + ':';
    key_ = name;
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (part_ != Part::vocabulary) return number(value);
    file_.vocabulary.emplace_back(key_, value);
    return true;
  }

  bool string(std::string& value) override {
    if (part_ == Part::merges) {
      file_.merges.push_back({value});
    } else if (part_ == Part::merge_pair) {
      pair_.push_back(value);
    } else if (part_ == Part::piece && file_.vocabulary.size() == file_.scores.size()) {
      file_.vocabulary.emplace_back(value, file_.vocabulary.size());
    } else {
      copy(value);
    }
    return true;
  }

 private:
  // Unigram's vocabulary is a list of `pieces`, each [token, score].
  enum class Part { rest, vocabulary, pieces, piece, merges, merge_pair };

  [[noreturn]] void fail_entry() const {
    if (part_ == Part::vocabulary) fail("the id of the token {} is not a whole number", excerpt(key_));
    if (part_ == Part::pieces || part_ == Part::piece)
      fail("entry {} of the vocabulary is not a token and its score", with_commas(whole_pieces_ + 1));
    fail("merge {} is not a pair of tokens", with_commas(file_.merges.size() + 1));
  }

  bool copy(const Json& value) {
    if (part_ != Part::rest) fail_entry();
    file_.rest += value.dump() + ',';
    return true;
  }

  template <class Number>
  bool number(Number value) {
    if (part_ != Part::piece || file_.scores.size() == file_.vocabulary.size()) return copy(value);
    file_.scores.push_back(static_cast<double>(value));
    return true;
  }

  bool open(char bracket) {
    if ((part_ == Part::merges || part_ == Part::pieces) && bracket == '[') {
      part_ = part_ == Part::merges ? Part::merge_pair : Part::piece;
      return true;
    }
    if (part_ != Part::rest) fail_entry();
    if (depth_++ == 2 && in_model_) {
      if (key_ == "vocab") part_ = bracket == '{' ? Part::vocabulary : Part::pieces;
      if (key_ == "merges" && bracket == '[') part_ = Part::merges;
    }
    file_.rest += bracket;
    return true;
  }

  bool close(char bracket) {
    if (part_ == Part::piece) {
      if (file_.scores.size() != whole_pieces_ + 1 || file_.vocabulary.size() != whole_pieces_ + 1)
        fail_entry();
      ++whole_pieces_;
      part_ = Part::pieces;
      return true;
    }
    if (part_ == Part::merge_pair) {
      if (pair_.size() != 2) fail_entry();
      file_.merges.push_back({std::move(pair_[0]), std::move(pair_[1])});
      pair_.clear();
      part_ = Part::merges;
      return true;
    }
    part_ = Part::rest;
    --depth_;
    if (file_.rest.ends_with(',')) file_.rest.pop_back();
    file_.rest += {bracket, ','};
    return true;
  }

  TokenizerFile& file_;
  Part part_ = Part::rest;
  size_t depth_ = 0;
  size_t whole_pieces_ = 0;
  bool in_model_ = false;
  std::string key_;
  std::vector<std::string> pair_;
};

void run_reader(Reader& reader, std::string_view json) {
  if (!Json::sax_parse(json, &reader)) parse_json(json);  // It throws, with the place and the cause.
}

// Without the white space that ends each.
std::vector<std::string_view> lines_of(std::string_view text) {
  constexpr size_t max_lines = 2'000'000;
  const char line_end = text.find('\n') != std::string_view::npos ? '\n' : '\r';
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    if (lines.size() == max_lines) fail("it has more lines than the limit of {}", with_commas(max_lines));
    const size_t size = std::min(text.find(line_end), text.size() - 1) + 1;
    lines.push_back(without_trailing_space(text.substr(0, size)));
    text.remove_prefix(size);
  }
  return lines;
}

}  // namespace

TokenizerFile read_tokenizer_json(std::string_view json) {
  TokenizerFile file;
  Reader reader(file);
  run_reader(reader, json);
  file.rest.pop_back();
  return file;
}

void read_vocabulary_json(std::string_view json, TokenizerFile& file) {
  TokenizerFile alone;
  Reader reader(alone);
  reader.start_at_vocabulary();
  run_reader(reader, json);
  if (alone.vocabulary.empty() || !alone.scores.empty()) fail("expected an object of tokens and their ids");
  file.vocabulary = std::move(alone.vocabulary);
}

void read_vocabulary_lines(std::string_view text, TokenizerFile& file) {
  for (const std::string_view line : lines_of(text))
    file.vocabulary.emplace_back(line, file.vocabulary.size());
  if (file.vocabulary.empty()) fail("expected a token on each line, but it is empty");
}

void read_merge_lines(std::string_view text, TokenizerFile& file) {
  for (const std::string_view line : lines_of(text)) {
    if (!line.empty()) file.merges.push_back({std::string(line)});
  }
  if (file.merges.empty()) fail("expected a pair of tokens on each line, but it is empty");
}

}  // namespace attn_run::text
