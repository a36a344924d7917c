#include "answer_printer.h"

#include <nlohmann/json.hpp>

namespace attn_run {

bool AnswerPrinter::follow(Engine& engine, Answer& answer, const std::function<bool()>& stop) {
  // JSON that may yet be cut short is for a person to watch, not for a program to read.
  const bool streams = form_ == Form::text && (!answer.plan().schema || is_terminal(Stream::out));
  shown_.clear();
  const bool done = engine.finish(answer, [&] {
    const std::string text = answer.take_new().text;
    if (!prompt_seconds_ && !text.empty()) prompt_seconds_ = stopwatch_.seconds();
    if (streams) print_text(text);
    if (streams) shown_ += text;
    return !stop || !stop();
  });
  if (done) finish(answer);
  if (!done && !shown_.empty()) print("\n");
  return done;
}

void AnswerPrinter::finish(const Answer& answer) {
  const Result& result = answer.result();
  seconds_ = stopwatch_.seconds();
  prompt_tokens_ = answer.plan().prompt.ids.size();
  output_tokens_ += result.token_ids.size();
  if (form_ == Form::json) print_line(answer.to_json());
  if (form_ != Form::text) return;
  print_text(result.text.substr(shown_.size()) + "\n");
  if (result.stopped || result.token_ids.empty() || !is_terminal(Stream::error)) return;
  const bool asked = answer.plan().most_tokens() < answer.plan().model->config().context;
  spdlog::info("stopped after {} tokens: {}", with_commas(result.token_ids.size()),
               asked ? "raise -n for more" : "the model's context is full");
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
