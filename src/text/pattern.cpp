#include "attn_run/text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "unicode.h"

namespace attn_run::text {
namespace {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

class Pattern::Regex {
 public:
  explicit Regex(std::string_view source) {
    int error = 0;
    size_t place = 0;
    code_.reset(pcre2_compile(code_units(source), source.size(),
                              PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error,
                              &place, nullptr));
    // PCRE2 would silently read an intersection of classes as two ampersands.
    if (!code_ || source.find("&&") != std::string_view::npos) {
      fail("the pattern {} is not supported: {}", printable(source.substr(0, 200)),
           code_ ? "it uses &&" : describe(error));
    }
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets.
  }

  void for_each_match(std::string_view text, const std::function<void(Range)>& visit) const {
    const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    const Owned<pcre2_match_context> context(pcre2_match_context_create(nullptr), pcre2_match_context_free);
    if (!match || !context) throw std::bad_alloc();
    // Enough steps to back out of one run as long as the text, and too few for a runaway pattern.
    pcre2_set_match_limit(context.get(), std::min<size_t>(1'000'000 + 16 * text.size(), UINT32_MAX));
    const size_t* bounds = pcre2_get_ovector_pointer(match.get());

    size_t last_end = std::string_view::npos;
    for (size_t at = 0;;) {
      const int status = pcre2_match(code_.get(), code_units(text), text.size(), at, PCRE2_NO_UTF_CHECK,
                                     match.get(), context.get());
      if (status == PCRE2_ERROR_NOMATCH) return;
      if (status < 0) fail("a pattern failed on this text: {}", describe(status));
      if (bounds[1] != last_end) visit({bounds[0], bounds[1]});
      at = last_end = bounds[1];
      if (at == text.size()) return;
      if (bounds[0] == at) at += first_character(text.substr(at)).size;
    }
  }

 private:
  Owned<pcre2_code> code_{nullptr, pcre2_code_free};
};

Pattern Pattern::literal(std::string text) {
  if (text.empty()) return regex("");
  Pattern pattern;
  pattern.literal_ = std::move(text);
  return pattern;
}

Pattern Pattern::regex(std::string_view source) {
  Pattern pattern;
  pattern.regex_ = std::make_shared<Regex>(source);
  return pattern;
}

void Pattern::for_each_match(std::string_view text, const std::function<void(Range)>& visit) const {
  if (text.empty()) return;
  if (regex_) {
    const std::optional<std::string> substitute = with_stand_ins(text);
    return regex_->for_each_match(substitute ? *substitute : text, visit);
  }
  for (size_t at = 0; (at = text.find(literal_, at)) != std::string_view::npos; at += literal_.size()) {
    visit({at, at + literal_.size()});
  }
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  size_t done = 0;
  for_each_match(text, [&](Range match) {
    result.append(text.substr(done, match.begin - done)).append(replacement);
    done = match.end;
  });
  result += text.substr(done);
  return result;
}

}  // namespace attn_run::text
