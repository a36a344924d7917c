#pragma once

#include "attn_run/openai/openai.h"

namespace attn_run::openai {

// Hands a chat body's tools to the request, which has its messages, as its tool_choice asks.
ToolUse offer_tools(const Json& body, const Model& model, Request& request);

}  // namespace attn_run::openai
