#pragma once

#include <atomic>
#include <mutex>

#include "attn_run/jinja/template.h"
#include "attn_run/prompt/prompt.h"

namespace attn_run {

// Some templates spell a control token from the role, as '<|' + role + '|>'. Only these roles may do so.
inline constexpr std::string_view standard_roles[] = {"system", "developer", "user", "assistant", "tool"};

// A prompt before it is tokenized.
struct PromptText {
  std::string text;
  std::vector<Range> literal;  // bytes in which no special token is recognised
  bool opens_turn = false;     // it ends where the assistant's turn begins
  std::string trimmed = {};    // spaces that ended a continued message, which the template took off
};

// A model's chat template. It is parsed when first needed, and safe to use from several threads.
class ChatTemplate {
 public:
  // `source` is one of the templates of `format`, which must outlive this.
  ChatTemplate(const PromptFormat& format, std::string_view source) : format_(format), source_(source) {}

  // `spec` holds text or messages. An Error if the template leaves out a message, a tool call, the tools
  // or the documents.
  PromptText render(const PromptSpec& spec, std::chrono::year_month_day date) const;

 private:
  const jinja::Template& parsed() const;

  const PromptFormat& format_;
  std::string_view source_;
  mutable std::once_flag parse_once_;
  mutable std::optional<jinja::Template> parsed_;
  mutable std::string parse_error_;
  mutable std::atomic_flag warned_;
};

}  // namespace attn_run
