#pragma once

#include "attn_run/generate/answer.h"
#include "terminal.h"

namespace attn_run {

// Puts answers on stdout, one after another: as text while it is written, or each as a line of JSON.
class AnswerPrinter {
 public:
  enum class Form { text, json, nothing };

  explicit AnswerPrinter(Form form) : form_(form) {}

  // After each step.
  void follow(const Answer& answer);
  // Once it is done. An Error if it failed.
  void finish(const Answer& answer);
  // In place of that, if it is stopped. Returns the text that was printed.
  std::string_view break_off(const Answer& answer);

  // Of all the answers so far.
  void report_stats() const;

 private:
  Form form_;
  size_t printed_ = 0;  // bytes of the current answer

  Stopwatch stopwatch_;
  std::optional<double> prompt_seconds_;
  double seconds_ = 0;
  size_t prompt_tokens_ = 0;
  size_t output_tokens_ = 0;
};

}  // namespace attn_run
