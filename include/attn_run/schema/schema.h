// Constrained decoding: it can only write JSON that a schema accepts, or text that a regex matches.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "attn_run/base/json.h"
#include "attn_run/base/token.h"
#include "attn_run/text/tokenizer.h"

namespace attn_run {

// A schema or regex, bound to a vocabulary. Any number of matchers, on any threads, may share one.
class Schema;

// One per model. It costs nothing until the first schema, and is safe to use from several threads.
class SchemaCompiler {
 public:
  // `logit_count` is the length of a row of logits, which may differ from the tokenizer's size.
  SchemaCompiler(Tokenizer tokenizer, size_t logit_count);

  // Recent schemas are remembered by content. A constraint that is not supported, or a schema that no
  // value satisfies, is an Error that gives the keyword and its path.
  std::shared_ptr<const Schema> compile(const Json& schema) const;

  // The whole text must match.
  std::shared_ptr<const Schema> compile_regex(std::string_view regex) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Follows one sequence's output. Whatever it has allowed so far can be finished as a valid value.
class SchemaMatcher {
 public:
  // After a prompt such as "JSON:", a model's next token starts with a space or a line break.
  enum class Lead { none, white_space };

  static Lead lead_after(std::string_view prompt_end);

  explicit SchemaMatcher(const std::shared_ptr<const Schema>& schema, Lead lead = Lead::none);
  SchemaMatcher(SchemaMatcher&&) noexcept;
  SchemaMatcher& operator=(SchemaMatcher&&) noexcept;
  ~SchemaMatcher();

  // Sets the logit of each token that may not come next to -infinity. That includes every special token,
  // so a caller that finds complete() keeps its end tokens' logits and puts them back.
  void mask(std::span<float> logits) const;

  // `token` is one that mask() left, or the next of forced(). Returns how many of its bytes are white space
  // that leads, and so no part of the value.
  size_t accept(TokenId token);

  // The text so far is a whole, valid value. A number, or a regex's text, may still go on.
  bool complete() const;

  // It is complete and nothing can follow: mask() would leave no token.
  bool finished() const;

  // The next tokens, if the schema leaves no choice about their text; each is still to be accept()ed. They
  // are split as the tokenizer would, less a last one that could merge with what follows. The result
  // depends only on the text so far.
  std::vector<TokenId> forced() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace attn_run
