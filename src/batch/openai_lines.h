// The envelope that OpenAI's batch files put around a body and a response.
#pragma once

#include "attn_run/formats/rows.h"
#include "attn_run/openai/openai.h"

namespace attn_run::batch::envelope {

bool is_line(const Json& fields);

// The members that lead a result line.
Json identify(const InputRow& row);

openai::Call parse(const Json& fields, const Request& defaults, const Model& model);

// As in meaning.h, from the request and from a result line.
std::string_view new_meaning(const Model& model, const Json& fields);
bool lacks_sampled_token(std::string_view line);

// Whether a result is sure to be the same with another default for max_tokens.
bool stands_with_limit(const Json& fields, const Json& result, std::optional<size_t> limit);

// The members of a result line.
Json success(uint64_t number, Json response);
Json failure(const std::string& message);

}  // namespace attn_run::batch::envelope
