#include "options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <numeric>

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const size_t replaced = diagonal + (letter == b[i] ? 0 : 1);
      diagonal = std::exchange(row[i + 1], std::min({replaced, row[i] + 1, row[i + 1] + 1}));
    }
  }
  return row.back();
}

[[noreturn]] void refuse(const std::string& argument, const std::vector<Option>& options) {
  if (!argument.starts_with('-') || argument == "-") {
    fail_usage("'{}' belongs to no option. Put the command first, and quote a text that has spaces.",
               printable(argument));
  }
  std::vector<std::string> names;
  for (const Option& option : options) std::ranges::copy(option.names(), std::back_inserter(names));
  const std::string name = argument.substr(0, argument.find('='));
  fail_usage("there is no option {}.{} See --help.", printable(name), suggestion(name, names));
}

}  // namespace

std::vector<std::string> Option::names() const { return CLI::detail::split(flags, ','); }

std::string Option::synopsis() const {
  return CLI::detail::join(names(), ", ") + (value_name.empty() ? "" : " " + value_name);
}

void Options::flag(std::string_view flags, std::string_view help, std::function<void()> set) {
  repeatable(flags, "", help, [set = std::move(set)](const auto& /*values*/) { set(); });
}

void Options::flag(std::string_view flags, std::string_view help, bool& target) {
  flag(flags, help, [&target] { target = true; });
}

void Options::value(std::string_view flags, std::string_view value_name, std::string_view help,
                    std::function<void(const std::string&)> set) {
  repeatable(flags, value_name, help, [set = std::move(set)](const auto& values) { set(values.back()); });
}

void Options::text(std::string_view flags, std::string_view value_name, std::string_view help,
                   std::optional<std::string>& target) {
  value(flags, value_name, help, [&target](const std::string& text) { target = text; });
}

void Options::choice(std::string_view flags, std::vector<std::string_view> names, std::string_view help,
                     std::function<void(size_t)> set) {
  const std::string listed = CLI::detail::join(names, "|");
  value(flags, listed, help,
        [listed, names = std::move(names), set = std::move(set)](const std::string& text) {
          const auto found = std::ranges::find(names, CLI::detail::to_lower(text));
          if (found == names.end()) fail("expected {}, but found '{}'", listed, printable(text));
          set(static_cast<size_t>(found - names.begin()));
        });
}

void Options::repeatable(std::string_view flags, std::string_view value_name, std::string_view help,
                         std::function<void(const std::vector<std::string>&)> set) {
  options_.push_back(
      {std::string(flags), std::string(value_name), std::string(help), group_, std::move(set)});
}

void Options::parse(std::span<const std::string> arguments) const {
  CLI::App parser;
  parser.set_help_flag();
  parser.allow_extras();
  std::vector<const CLI::Option*> parsed;
  for (const Option& option : options_) {
    CLI::Option* added = option.value_name.empty()
                             ? parser.add_flag(option.flags)->disable_flag_override()
                             : parser.add_option(option.flags)->take_all()->allow_extra_args(false);
    parsed.push_back(option.value_name.starts_with('[') ? added->expected(0, 1) : added);
  }
  try {
    parser.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& error) {
    fail_usage("{}. See --help.", printable(error.what()));
  }
  if (parser.remaining_size() > 0) refuse(parser.remaining().front(), options_);

  for (size_t i = 0; i < options_.size(); ++i) {
    try {
      if (!parsed[i]->empty()) options_[i].set(parsed[i]->results());
    } catch (const Error& error) {
      fail_usage("{}: {}", parsed[i]->get_name(), error.what());
    }
  }
}

size_t Options::parse_count(const std::string& text, size_t least, size_t most) {
  if (const auto number = as_number<size_t>(text); number && *number >= least && *number <= most)
    return *number;
  fail("expected a whole number from {} to {}, but found '{}'", least, with_commas(most), printable(text));
}

uint64_t Options::parse_size(const std::string& text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  double bytes = -1;
  // CLI11 knows the units, but takes only whole numbers of them.
  try {
    std::string one_unit = "1" + std::string(end);
    const bool known = CLI::AsSizeValue(/*kb_is_1000=*/true)(one_unit).empty();
    if (known && error == std::errc()) bytes = number * std::stod(one_unit);
  } catch (const CLI::ValidationError&) {
    bytes = -1;
  }
  if (!(bytes >= 0 && bytes < 0x1p63)) {
    fail("expected a size such as 500MB or 2GB, but found '{}'", printable(text));
  }
  return static_cast<uint64_t>(bytes);
}

std::string suggestion(std::string_view word, std::span<const std::string> names) {
  const auto distance = [&](const std::string& name) {
    return word.size() > 3 && name.starts_with(word) ? 1 : edit_distance(word.substr(0, 64), name);
  };
  const auto closest = std::ranges::min_element(names, {}, distance);
  if (distance(*closest) > std::min<size_t>(3, word.size() / 2) || word.size() < 3) return "";
  return fmt::format(" Did you mean {}?", *closest);
}

}  // namespace attn_run
