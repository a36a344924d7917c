// Lines of OpenAI's batch files, in and out.
#pragma once

#include "attn_run/batch/requests.h"

namespace attn_run::batch::openai {

bool is_line(const Json& fields);

// The members that lead a result line.
Json identify(const InputRow& row);

// What a result needs of its request.
struct Form {
  bool is_chat = false;
  std::string model;  // as the line names it
  size_t choices_per_prompt = 1;
};

struct Call {
  Form form;
  std::vector<Request> requests;  // one for each prompt
};

// An Error that names the field, unless we can do all that the line asks.
Call parse(const Json& fields, const Request& defaults, const GenerationDefaults& suggested);

// As in meaning.h, from the request and from a result line.
std::string_view new_meaning(const Model& model, const Json& fields);
bool lacks_sampled_token(std::string_view line);

// Whether a result is sure to be the same with another default for max_tokens.
bool stands_with_limit(const Json& fields, const Json& result, std::optional<size_t> limit);

// The members of a result line, from the answers to each prompt in turn.
Json response(const Model& model, uint64_t number, const Form& form,
              std::span<const std::unique_ptr<Answer>> answers);

Json failure(const std::string& message);

}  // namespace attn_run::batch::openai
