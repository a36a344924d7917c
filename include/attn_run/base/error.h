#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace attn_run {

// Bad input, or a file or service that failed. The message is one or two lines for the user: where, what
// was found, what was expected, and what to do.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    failure,
    usage,     // the settings are wrong, or do not go together
    too_long,  // a text does not fit in the model's context, or in the KV cache
    cancelled,
  };

  explicit Error(const std::string& message, Kind kind = Kind::failure, std::string field = "")
      : std::runtime_error(message), kind_(kind), field_(std::move(field)) {}

  Kind kind() const { return kind_; }
  // The setting to change, such as "max_tokens". Empty if there is none.
  const std::string& field() const { return field_; }

 private:
  Kind kind_;
  std::string field_;
};

// The library does not know how its user names a setting: `cache_size` is a keyword in Python, and a flag on
// the command line. So its wording has the name in backticks, and the program's front end may set, once and
// before all else, a function that spells those in its own way. Only wording is spelled, never what it
// quotes.
inline std::string (*spell)(std::string_view wording) = [](std::string_view same) {
  return std::string(same);
};

inline std::string spell_name(std::string_view name) { return spell(fmt::format("`{}`", name)); }

// The first setting that `wording` names is the error's field.
Error make_error(Error::Kind kind, fmt::string_view wording, fmt::format_args args);

template <Error::Kind kind = Error::Kind::failure, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> wording, Args&&... args) {
  throw make_error(kind, wording, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail_usage(fmt::format_string<Args...> wording, Args&&... args) {
  throw make_error(Error::Kind::usage, wording, fmt::make_format_args(args...));
}

// Throws "<action> <name>: <what errno says>".
[[noreturn]] void fail_system(std::string_view action, const std::string& name);

// Runs `work`, and puts "<place>: " before the message of any Error that it throws. A `field` becomes its
// field.
template <class Work>
auto in_context(std::string_view place, Work&& work, std::string_view field = "") {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", place, error.what()), error.kind(),
                field.empty() ? error.field() : std::string(field));
  }
}

// The same, where the place is a setting.
template <class Work>
auto in_setting(std::string_view name, Work&& work) {
  return in_context(spell_name(name), work, name);
}

// "1,234,567"
std::string with_commas(uint64_t number);

// "12.3 MB", in powers of 1,000.
std::string format_size(uint64_t bytes);

}  // namespace attn_run
