#include "lexer.h"

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "attn_run/jinja/template.h"
#include "characters.h"

namespace attn_run::jinja {
namespace {

using Kind = Token::Kind;

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool is_in_name(std::string_view character) {
  const int32_t code = code_point(character);
  const auto category = utf8proc_category(code);
  return code == '_' || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_ND);
}

class Lexer {
 public:
  Lexer(std::string_view source, bool trims_blocks) : rest_(source), trims_blocks_(trims_blocks) {}

  std::vector<Token> run() {
    while (!rest_.empty()) {
      text_before(next_tag());
      if (rest_.starts_with("{#")) {
        comment();
      } else if (const size_t length = lone_tag_length(rest_, "raw")) {
        raw_block(length);
      } else if (!rest_.empty()) {
        tag();
      }
    }
    add(Kind::end, "");
    return std::move(tokens_);
  }

 private:
  void add(Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(size_t count) {
    const auto taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    line_ += static_cast<size_t>(std::ranges::count(taken, '\n'));
    if (!taken.empty()) at_line_start_ = taken.back() == '\n';
    return taken;
  }

  void skip_spaces() { take(rest_.size() - strip_left(rest_, is_space).size()); }

  size_t next_tag() const {
    size_t at = rest_.find('{');
    while (at != std::string_view::npos && rest_.substr(at + 1, 1).find_first_of("{%#") != 0)
      at = rest_.find('{', at + 1);
    return std::min(at, rest_.size());
  }

  // The `-` or `+` just inside the tag that starts `text`, or 0.
  static char opening_sign(std::string_view text) {
    return text.size() > 2 && (text[2] == '-' || text[2] == '+') ? text[2] : '\0';
  }

  // The length of `{% word %}` if `text` starts with it, else 0.
  static size_t lone_tag_length(std::string_view text, std::string_view word) {
    if (!text.starts_with("{%")) return 0;
    auto inside = strip_left(text.substr(opening_sign(text) ? 3 : 2), is_space);
    if (!inside.starts_with(word)) return 0;
    inside = strip_left(inside.substr(word.size()), is_space);
    if (inside.starts_with('-') || inside.starts_with('+')) inside.remove_prefix(1);
    return inside.starts_with("%}") ? text.size() - inside.size() + 2 : 0;
  }

  // The text up to a tag, less the spaces that the tag takes with it.
  void text_before(size_t tag_start) {
    const auto next = rest_.substr(tag_start);
    auto text = rest_.substr(0, tag_start);
    if (opening_sign(next) == '-') {
      text = strip_right(text, is_space);
    } else if (trims_blocks_ && !next.empty() && next[1] != '{' && !opening_sign(next)) {
      const size_t last_line = text.rfind('\n') + 1;
      const bool is_indent = strip_left(text.substr(last_line), is_space).empty();
      if (is_indent && (last_line > 0 || at_line_start_)) text = text.substr(0, last_line);
    }
    if (!text.empty()) add(Kind::text, text);
    take(tag_start);
  }

  // Takes the rest of a tag, and the spaces after it that go with it.
  void close(size_t length, bool takes_newline) {
    const auto taken = take(length);
    const char sign = length > 2 ? taken[length - 3] : '\0';
    if (sign == '-') skip_spaces();
    if (sign != '+' && takes_newline && trims_blocks_ && rest_.starts_with('\n')) take(1);
  }

  void comment() {
    take(opening_sign(rest_) ? 3 : 2);
    const size_t end = rest_.find("#}");
    if (end == std::string_view::npos) fail_at(line_, "this comment has no closing '#}'.");
    close(end + 2, true);
  }

  void raw_block(size_t tag_length) {
    close(tag_length, false);
    for (size_t at = rest_.find("{%"); at != std::string_view::npos; at = rest_.find("{%", at + 1)) {
      if (const size_t length = lone_tag_length(rest_.substr(at), "endraw")) {
        text_before(at);
        return close(length, true);
      }
    }
    fail_at(line_, "this 'raw' has no 'endraw'.");
  }

  void tag() {
    const bool is_block = rest_[1] == '%';
    const std::string_view closer = is_block ? "%}" : "}}";
    const size_t first_line = line_;
    add(is_block ? Kind::open_block : Kind::open_output, rest_.substr(0, 2));
    take(opening_sign(rest_) ? 3 : 2);
    open_braces_ = 0;
    for (skip_spaces(); !rest_.empty(); skip_spaces()) {
      const size_t sign = rest_[0] == '-' || (is_block && rest_[0] == '+') ? 1 : 0;
      if (open_braces_ <= 0 && rest_.substr(sign).starts_with(closer)) {
        add(Kind::close, closer);
        return close(sign + 2, is_block);
      }
      word();
    }
    fail_at(first_line, fmt::format("this tag has no closing '{}'.", closer));
  }

  void word() {
    if (rest_[0] == '"' || rest_[0] == '\'') return string();
    if (is_digit(rest_[0])) return number();
    const size_t name_length = rest_.size() - strip_left(rest_, is_in_name).size();
    if (name_length > 0) return add(Kind::name, take(name_length));
    for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
      if (rest_.starts_with(pair)) return add(Kind::symbol, take(2));
    }
    open_braces_ += (rest_[0] == '{') - (rest_[0] == '}');
    add(Kind::symbol, take(first_character(rest_).size()));
  }

  void number() {
    const auto digit_at = [&](size_t at) { return at < rest_.size() && is_digit(rest_[at]); };
    size_t end = 0;
    // Takes one of `marks` and the digits after it, if there are any.
    const auto extend = [&](std::initializer_list<std::string_view> marks) {
      for (const auto mark : marks) {
        if (!rest_.substr(end).starts_with(mark) || !digit_at(end + mark.size())) continue;
        end += mark.size();
        while (digit_at(end)) ++end;
        return;
      }
    };
    extend({""});
    if (tokens_.back().text != ".") extend({"."});  // a.0.1 is two indices
    extend({"e", "e-", "e+", "E", "E-", "E+"});
    add(Kind::number, take(end));
  }

  void string() {
    Token token{Kind::string, "", line_};
    const char quote = take(1)[0];
    while (!rest_.starts_with(quote)) {
      if (rest_.size() < 2) fail_at(token.line, "this string has no closing quote.");
      const char byte = take(1)[0];
      token.text += byte == '\\' ? escape() : std::string(1, byte);
    }
    take(1);
    tokens_.push_back(std::move(token));
  }

  // What follows a backslash, as in Python.
  std::string escape() {
    if (rest_[0] >= '0' && rest_[0] <= '7') {
      return coded_character(take(std::min<size_t>(rest_.substr(0, 3).find_first_not_of("01234567"), 3)), 8);
    }
    const char letter = take(1)[0];
    if (letter == 'x') return coded_character(take(2), 16);
    if (letter == 'u') return coded_character(take(4), 16);
    if (letter == 'U') return coded_character(take(8), 16);
    if (letter == '\n') return "";
    const size_t known = std::string_view("abfnrtv\\'\"").find(letter);
    return known == std::string_view::npos ? std::string{'\\', letter}
                                           : std::string(1, "\a\b\f\n\r\t\v\\'\""[known]);
  }

  std::string coded_character(std::string_view digits, int base) const {
    const int32_t code = as_number<int32_t>(digits, base).value_or(-1);
    if (!utf8proc_codepoint_valid(code)) {
      fail_at(line_, fmt::format("'{}' in this escape is not a character's code.", printable(digits)));
    }
    return encode_character(code);
  }

  std::string_view rest_;
  bool trims_blocks_;
  bool at_line_start_ = true;
  size_t line_ = 1;
  int open_braces_ = 0;  // inside a dict, }} does not end the tag
  std::vector<Token> tokens_;
};

}  // namespace

std::string with_plain_newlines(std::string_view source) {
  std::string text;
  for (size_t at = 0; at < source.size(); ++at) {
    if (!source.substr(at).starts_with("\r\n")) text += source[at] == '\r' ? '\n' : source[at];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::vector<Token> tokenize(std::string_view source, Dialect dialect) {
  if (dialect == Dialect::row) return Lexer(source, false).run();
  return Lexer(with_plain_newlines(source), true).run();
}

void fail_at(size_t line, std::string_view message) { fail("template line {}: {}", line, message); }

}  // namespace attn_run::jinja
