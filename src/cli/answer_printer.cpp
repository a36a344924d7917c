#include "answer_printer.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"

namespace attn_run {

void AnswerPrinter::follow(const Answer& answer) {
  const std::string_view text = answer.settled_text();
  if (!prompt_seconds_ && !text.empty()) prompt_seconds_ = stopwatch_.seconds();
  // JSON that may yet be cut short is for a person to watch, not for a program to read.
  if (form_ != Form::text || (answer.plan().schema && !is_terminal(Stream::out))) return;
  print_text(text.substr(std::exchange(printed_, text.size())));
}

void AnswerPrinter::finish(const Answer& answer) {
  const Result& result = answer.result();
  seconds_ = stopwatch_.seconds();
  prompt_tokens_ = answer.plan().prompt.ids.size();
  output_tokens_ += result.token_ids.size();
  if (form_ == Form::json) print_line(answer.to_json());
  if (form_ != Form::text) return;
  print_text(result.text.substr(std::exchange(printed_, 0)) + "\n");
  if (result.stopped || result.token_ids.empty() || !is_terminal(Stream::error)) return;
  const bool asked = answer.plan().request.max_tokens == result.token_ids.size();
  spdlog::info("stopped after {} tokens: {}", with_commas(result.token_ids.size()),
               asked ? "raise -n for more" : "the model's context is full");
}

std::string_view AnswerPrinter::break_off(const Answer& answer) {
  if (printed_ > 0) print("\n");
  return answer.settled_text().substr(0, std::exchange(printed_, 0));
}

void AnswerPrinter::report_stats() const {
  const auto report = [](std::string_view name, size_t tokens, double seconds) {
    stats().info("{}  {:.3f} s, {} tokens, {:.1f} tokens/s", name, seconds, with_commas(tokens),
                 static_cast<double>(tokens) / seconds);
  };
  const double prompt_seconds = prompt_seconds_.value_or(seconds_);
  report("prompt", prompt_tokens_, prompt_seconds);
  // The first token comes with the prompt.
  if (output_tokens_ > 1 && seconds_ > prompt_seconds)
    report("output", output_tokens_ - 1, seconds_ - prompt_seconds);
}

}  // namespace attn_run
