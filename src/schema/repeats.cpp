#include "repeats.h"

#include <algorithm>
#include <vector>

#include "numbers.h"

namespace attn_run::schema {
namespace {

struct Entry {
  std::string_view key;  // with its colon, or as much as there is; empty in an array
  std::string_view value;
  bool is_whole = false;
};

struct Entries {
  std::vector<Entry> all;
  bool closed = false;
};

// Of an array or object, or the start of one.
Entries entries_of(std::string_view text) {
  Entries entries;
  size_t start = 1;
  size_t colon = 0;
  const auto add = [&](size_t end, bool is_whole) {
    const size_t value = text[0] == '[' ? start : colon < start ? end : colon + 1;
    entries.all.push_back({text.substr(start, value - start), text.substr(value, end - value), is_whole});
    start = end + 1;
  };
  size_t depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '\\') ++at;
    if (byte == '"') in_string = !in_string;
    if (in_string) continue;
    if (byte == '[' || byte == '{') ++depth;
    if (byte == ':' && depth == 1) colon = at;
    if (byte == ',' && depth == 1) add(at, true);
    entries.closed = (byte == ']' || byte == '}') && --depth == 0;
    if (entries.closed && at > 1) add(at, true);
  }
  if (!entries.closed && text.size() > 1) add(text.size(), false);
  return entries;
}

bool starts_number(char byte) { return byte == '-' || (byte >= '0' && byte <= '9'); }

bool could_be(std::string_view earlier, std::string_view text, bool is_whole) {
  if (text.empty()) return true;
  if (starts_number(text[0]))
    return starts_number(earlier[0]) && (!is_whole || number_in(text) == number_in(earlier));
  if (text[0] != earlier[0] || (text[0] != '[' && text[0] != '{')) return earlier.starts_with(text);

  const std::vector<Entry> wanted = entries_of(earlier).all;
  const Entries found = entries_of(text);
  if (found.closed ? found.all.size() != wanted.size() : found.all.size() > wanted.size()) return false;
  for (size_t index = 0; index < found.all.size(); ++index) {
    const Entry& entry = found.all[index];
    const auto same = [&](const Entry& other) {
      return other.key.starts_with(entry.key) && could_be(other.value, entry.value, entry.is_whole);
    };
    if (text[0] == '[' ? !same(wanted[index]) : std::ranges::none_of(wanted, same)) return false;
  }
  return true;
}

}  // namespace

bool any_line_could_be(std::string_view lines, std::string_view text, bool is_whole) {
  while (!lines.empty()) {
    const size_t end = lines.find('\n');
    if (could_be(lines.substr(0, end), text, is_whole)) return true;
    lines.remove_prefix(end + 1);
  }
  return false;
}

}  // namespace attn_run::schema
