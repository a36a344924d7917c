#pragma once

#include "answer_printer.h"

namespace attn_run {

// Answers each turn, typed at a terminal or piped in as a line, in the light of those before it. The
// request's prompt, if it has one, opens the conversation.
void converse(Engine& engine, const Request& request, AnswerPrinter::Form form);

}  // namespace attn_run
