#pragma once

#include <nlohmann/json.hpp>

#include "call_reader.h"

namespace attn_run::openai {

// One answer in OpenAI's terms, whole or piece by piece.
class Choice {
 public:
  struct Part {
    std::string text;
    Json calls = Json::array();  // as a chat message's tool_calls
    Json logprobs;               // null unless they were asked for
    Json finish_reason;          // null before the last part
  };

  Choice(const Form& form, const Stamp& stamp, const Answer& answer, size_t index);

  Part take(const Result& piece, bool is_last);
  Part take_whole() { return take(answer_.result(), true); }

  bool has_begun() const { return has_begun_; }
  size_t calls_so_far() const { return calls_; }

 private:
  void echo(Part& part);
  void list_tokens(const Result& result, Json& logprobs);

  const Form& form_;
  const Answer& answer_;
  const Tokenizer& tokenizer_;
  std::string call_prefix_;
  CallReader reader_;
  bool has_begun_ = false;
  size_t calls_ = 0;
  size_t characters_ = 0;  // of the tokens that have been listed
};

struct Usage {
  size_t prompt = 0;
  size_t output = 0;

  Usage(const Form& form, Answers answers);
};

}  // namespace attn_run::openai
