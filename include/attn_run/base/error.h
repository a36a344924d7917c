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
  // The value is the process's exit status.
  enum class Kind { failure = 1, usage = 2 };

  explicit Error(const std::string& message, Kind kind = Kind::failure)
      : std::runtime_error(message), kind_(kind) {}

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void fail_usage(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...), Error::Kind::usage);
}

// Throws "<action> <name>: <what errno says>".
[[noreturn]] void fail_system(std::string_view action, const std::string& name);

// Runs `work`, and puts "<place>: " before the message of any Error that it throws.
template <class Work>
auto in_context(std::string_view place, Work&& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", place, error.what()), error.kind());
  }
}

// "1,234,567"
std::string with_commas(uint64_t number);

// "12.3 MB", in powers of 1,000.
std::string format_size(uint64_t bytes);

}  // namespace attn_run
