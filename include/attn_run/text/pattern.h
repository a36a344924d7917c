#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "attn_run/base/matrix.h"

namespace attn_run::text {

// Something to look for in valid UTF-8. Safe to use from several threads.
class Pattern {
 public:
  Pattern() = default;
  static Pattern literal(std::string text);
  static Pattern regex(std::string_view source);

  // Visits the matches from left to right. They do not overlap, and may be empty.
  void for_each_match(std::string_view text, const std::function<void(Range)>& visit) const;

  std::string replace(std::string_view text, std::string_view replacement) const;

 private:
  class Regex;
  std::string literal_;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace attn_run::text
