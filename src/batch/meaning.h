// Requests that release 0.1 understood in another way. Its lines for them are wrong answers under a `check`
// that would still match. So these requests, and no others, fold a mark into their hash: an old line then
// matches only without the mark, which tells why it is refused. All other files resume as they always did.
//
// Each function returns the reason, or nothing if the meaning is the same. They run for every row that a run
// resumes past, so they tokenize or render only where a look at the text cannot decide.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/generate/request.h"
#include "attn_run/model/model.h"

namespace attn_run::batch::meaning {

inline constexpr std::string_view template_file =
    "a template file now loses its final newline (end it with a blank line to keep one), and CRLF is read as "
    "LF";
inline constexpr std::string_view braces = "`system` and `choices` are now templates too";
inline constexpr std::string_view null_field = "a null field now counts as missing in a template";
inline constexpr std::string_view long_numbers = "a long number now keeps all its digits";
inline constexpr std::string_view bad_cell = "choices that are no list are now an error";
inline constexpr std::string_view tools = "tools and the like beside messages now reach the chat template";
inline constexpr std::string_view full_context = "a prompt that fills the context is now an error";
inline constexpr std::string_view sampled_token = "top_logprobs now always has the sampled token";
inline constexpr std::string_view body_fields = "a body's fields no longer depend on their order";
inline constexpr std::string_view model_files =
    "or by attn-run 0.1, which read some folders' defaults and tokenizers in another way, and ran a "
    "quantized "
    "GGUF as `precision` exact does";

// Columns of these names were the user's own.
inline constexpr std::string_view search_fields[] = {"beams", "min_tokens", "no_repeat_ngram", "forced_first",
                                                     "forced_last"};

// Of texts that are scored after a raw prompt.
std::string_view of_endings(const Tokenizer& tokenizer, std::string_view prompt,
                            std::span<const std::string> endings);

// Of a conversation as the row has it.
std::string_view of_messages(const Model& model, const Json& messages);

class Requests {
 public:
  explicit Requests(const Model& model);

  // Of its choices or schema, and of what the chat template does with it.
  std::string_view of(const Request& request) const;

  // If not, only a request with choices, a schema or a regex can have changed.
  bool affects_texts() const { return drops_system_ || model_.defaults.top_k_is_assumed; }

 private:
  std::string_view of_constraint(const Request& request) const;

  const Model& model_;
  std::string turn_end_;  // the last token of a chat prompt
  bool drops_system_ = false;
};

// What 0.1 may have read from the file that now gives this template.
std::vector<std::string> as_once_read(const std::string& text);

// The end of "its line 3 ...".
std::string outdated(std::string_view reason);

}  // namespace attn_run::batch::meaning
