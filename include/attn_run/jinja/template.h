#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/json.h"
#include "attn_run/base/matrix.h"

namespace attn_run::jinja {

enum class Dialect {
  // As transformers renders chat templates: a block tag takes its indent and its newline with it, and
  // a missing value is empty.
  chat,
  // For the rows of a batch: the text stays as typed, and a missing field is an Error that names it.
  // `row["Any name"]` reaches a field whose name is not one word.
  row,
};

inline constexpr std::chrono::year_month_day default_date = std::chrono::July / 26 / 2024;

// What a template may read. It reaches nothing else.
struct Inputs {
  const Json* data = nullptr;      // an object of variables that users wrote
  const Json* settings = nullptr;  // an object of variables that count as the template's own text
  std::span<const std::string_view> plain_words = {};  // whole strings in `data` that count so too
  std::chrono::year_month_day date = default_date;     // for strftime_now()
};

struct Rendered {
  std::string text;
  std::vector<Range> data;  // the bytes of `text` that came from Inputs::data, in order
};

// A file's text as Jinja reads it: CRLF and CR become LF, and one final newline goes.
std::string with_plain_newlines(std::string_view source);

// A parsed Jinja template. It is immutable, cheap to copy, and safe to render from several threads.
// An Error starts "template line N:", or "template:" if it is about the whole source.
class Template {
 public:
  Template(std::string_view source, Dialect dialect);

  Rendered render(const Inputs& inputs) const;

  // The text for one JSON object of variables.
  std::string fill(const Json& row) const { return render({.data = &row}).text; }

  // The variables that it reads before setting them, in order of first use.
  const std::vector<std::string>& variables() const;
  // Those of them that it reads whatever their values are, and never asks whether they are defined first.
  const std::vector<std::string>& required() const;

 private:
  struct Parsed;
  std::shared_ptr<const Parsed> parsed_;
};

}  // namespace attn_run::jinja
