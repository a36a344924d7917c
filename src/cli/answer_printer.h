#pragma once

#include "attn_run/engine/engine.h"
#include "terminal.h"

namespace attn_run {

// Puts answers on stdout, one after another: as text while it is written, or each as a line of JSON.
class AnswerPrinter {
 public:
  enum class Form { text, json, nothing };

  explicit AnswerPrinter(Form form) : form_(form) {}

  // Runs the answer to its end, and prints it; an Error if it fails. Returns false if `stop` cancelled it.
  bool follow(Engine& engine, Answer& answer, const std::function<bool()>& stop = nullptr);

  // The text that was printed of an answer that was cancelled.
  const std::string& shown() const { return shown_; }

  // Of all the answers so far.
  void report_stats() const;

 private:
  void finish(const Answer& answer);

  Form form_;
  std::string shown_;

  Stopwatch stopwatch_;
  std::optional<double> prompt_seconds_;
  double seconds_ = 0;
  size_t prompt_tokens_ = 0;
  size_t output_tokens_ = 0;
};

}  // namespace attn_run
