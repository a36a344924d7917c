#pragma once

#include "answer_printer.h"
#include "model_options.h"

namespace attn_run {

// Answers each line of stdin in the light of those before it, until the input ends. The request's prompt, if
// it has one, opens the conversation.
void converse(const Engine& engine, const Request& request, AnswerPrinter::Form form);

}  // namespace attn_run
