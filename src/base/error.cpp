#include "attn_run/base/error.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

namespace attn_run {

Error make_error(Error::Kind kind, fmt::string_view wording, fmt::format_args args) {
  const std::string_view text(wording.data(), wording.size());
  const std::string_view rest = text.substr(std::min(text.find('`'), text.size() - 1) + 1);
  return Error(fmt::vformat(spell(text), args), kind, std::string(rest.substr(0, rest.find('`'))));
}

void fail_system(std::string_view action, const std::string& name) {
  fail("{} {}: {}", action, name, std::generic_category().message(errno));
}

std::string with_commas(uint64_t number) {
  if (number < 1000) return std::to_string(number);
  return fmt::format("{},{:03}", with_commas(number / 1000), number % 1000);
}

std::string format_size(uint64_t bytes) {
  if (bytes < 1000) return fmt::format("{} bytes", bytes);
  constexpr std::array units{"kB", "MB", "GB", "TB", "PB", "EB"};
  double size = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; size >= 999.95; ++unit) size /= 1000;
  return fmt::format("{:.1f} {}", size, units[unit]);
}

}  // namespace attn_run
