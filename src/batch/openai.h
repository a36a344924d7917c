// Lines of OpenAI's batch files, in and out.
#pragma once

#include "attn_run/batch/requests.h"

namespace attn_run::batch::openai {

bool is_line(const Json& fields);

// The members that lead a result line.
Json identify(const InputRow& row);

struct Call {
  bool is_chat = false;
  std::string model;              // as the line names it
  std::vector<Request> requests;  // one for each prompt
};

// An Error that names the field, unless we can do all that the line asks.
Call parse(const Json& fields, const Request& defaults);

// The members of a result line, from the answers to each prompt in turn.
Json response(const Model& model, uint64_t number, bool is_chat, const std::string& model_name,
              std::span<const std::unique_ptr<Answer>> answers);

Json failure(const std::string& message);

}  // namespace attn_run::batch::openai
