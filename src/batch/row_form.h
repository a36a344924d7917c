#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attn_run/formats/rows.h"
#include "attn_run/generate/request.h"
#include "attn_run/jinja/template.h"

namespace attn_run::batch {

jinja::Rendered render_row(const jinja::Template& form, const Json& fields);

// Adds those that `all` lacks.
void add_names(std::vector<std::string>& all, const std::vector<std::string>& more);

// For rows that fill templates, which read `variables` and cannot do without those `required`.
RowOptions template_row_options(const std::vector<std::string>& variables,
                                const std::vector<std::string>& required);

// The options that a row's fields fill: the prompt, and a message, system text or choice that has Jinja's
// braces. A prompt beside messages is the user's next turn.
class RowForm {
 public:
  RowForm(const std::optional<std::string>& prompt, const Request& defaults);

  bool has_prompt() const { return has_prompt_; }

  bool has_messages() const { return has_messages_; }
  bool fills_choices() const;
  // Whether the row is a request that has choices of its own.
  bool takes_choices_from(const Json& fields) const;

  // The fields that it reads, and those of them that it cannot do without. The prompt's come first.
  const std::vector<std::string>& variables() const { return variables_; }
  const std::vector<std::string>& required() const { return required_; }

  // `request` has the defaults.
  void fill(Request& request, const Json& fields) const;

  // As in meaning.h.
  std::string_view new_meaning(const Json& fields) const;

 private:
  struct Part {
    std::string_view setting;
    jinja::Template form;
    size_t index = 0;  // of the choice or message
  };

  void add(std::string_view setting, const std::string& source, size_t index = 0);
  bool is_overridden(const Part& part, const Json& fields) const;

  bool has_messages_;
  bool has_prompt_;  // or messages
  std::vector<Part> parts_;
  std::vector<std::string> variables_;
  std::vector<std::string> required_;
};

}  // namespace attn_run::batch
