// How a command declares its options. Only options.cpp includes CLI11, which is slow to compile.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace attn_run {

struct Option {
  std::string flags;       // "-m,--model"
  std::string value_name;  // empty if it takes no value; in brackets if that may be left out, and is then ""
  std::string help;
  std::string group;
  // Gets a value for each time that the option was given. An Error from it is a usage error.
  std::function<void(const std::vector<std::string>&)> set;

  std::vector<std::string> names() const;
  std::string synopsis() const;  // "-m, --model MODEL"
};

class Options {
 public:
  // The heading of the options that follow.
  void group(std::string_view title) { group_ = title; }

  void flag(std::string_view flags, std::string_view help, std::function<void()> set);
  void flag(std::string_view flags, std::string_view help, bool& target);

  // If it is given twice, the last value counts.
  void value(std::string_view flags, std::string_view value_name, std::string_view help,
             std::function<void(const std::string&)> set);
  void text(std::string_view flags, std::string_view value_name, std::string_view help,
            std::optional<std::string>& target);

  // A file that the command reads, and that none of its outputs may replace.
  void input(std::string_view flags, std::string_view help, std::optional<std::string>& target) {
    value(flags, "FILE", help,
          [this, &target](const std::string& file) { inputs.emplace_back(*(target = file)); });
  }

  // `target` is a size_t or an optional one.
  template <class Target>
  void count(std::string_view flags, std::string_view help, size_t least, size_t most, Target& target) {
    value(flags, "N", help,
          [=, &target](const std::string& text) { target = parse_count(text, least, most); });
  }

  // Its number may be left out, and is then `usual`.
  void count_or(size_t usual, std::string_view flags, std::string_view help, size_t least, size_t most,
                size_t& target) {
    value(flags, "[N]", help, [=, &target](const std::string& text) {
      target = text.empty() ? usual : parse_count(text, least, most);
    });
  }

  // Bytes, written as 500MB, 1.5G or 2GiB.
  template <class Target>
  void size(std::string_view flags, std::string_view help, Target& target) {
    value(flags, "SIZE", help, [&target](const std::string& text) { target = parse_size(text); });
  }

  // `set` gets the index of the name that was given.
  void choice(std::string_view flags, std::vector<std::string_view> names, std::string_view help,
              std::function<void(size_t)> set);

  void repeatable(std::string_view flags, std::string_view value_name, std::string_view help,
                  std::function<void(const std::vector<std::string>&)> set);

  // Calls the setters of the options given, in the order in which they were declared.
  void parse(std::span<const std::string> arguments) const;

  const std::vector<Option>& all() const { return options_; }

  std::vector<std::filesystem::path> inputs;  // once parsed

 private:
  static size_t parse_count(const std::string& text, size_t least, size_t most);
  static uint64_t parse_size(const std::string& text);

  std::vector<Option> options_;
  std::string group_;
};

// " Did you mean NAME?" for the name closest to `word`, or nothing if none is close.
std::string suggestion(std::string_view word, std::span<const std::string> names);

}  // namespace attn_run
