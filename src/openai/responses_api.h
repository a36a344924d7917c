// /v1/responses is a chat completion in other words: its body is rewritten as one, and its one choice comes
// back as a list of items.
#pragma once

#include "attn_run/openai/stream.h"

namespace attn_run::openai::responses_api {

Json as_chat(const Json& body);
Json repeated_settings(const Json& body);

Json response(const Form& form, const Stamp& stamp, Answers answers);
std::unique_ptr<Stream> make_stream(const Form& form, const Stamp& stamp, Answers answers);

}  // namespace attn_run::openai::responses_api
