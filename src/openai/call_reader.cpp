// Most models write a call as <tool_call>{"name": ..., "arguments": {...}}</tool_call>, and some as bare
// JSON. Text that may yet turn out to be a call is held back. If it does not, because it is cut short, is not
// JSON or names no tool that was offered, it is content after all: nothing that the model wrote is lost.
#include "call_reader.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/json_object.h"

namespace attn_run::openai {
namespace {

constexpr std::string_view blanks = " \t\r\n";

// One call or a list of them. None unless all are sound.
std::vector<ToolCall> parse_calls(std::string_view text, const ToolUse& tools) try {
  const Json value = parse_exact_json(text);
  std::vector<ToolCall> calls;
  for (const Json& call : value.is_array() ? value : Json::array({value})) {
    const auto name = JsonObject(call).need<std::string>("name");
    Json arguments = call.value("arguments", call.value("parameters", Json::object()));
    if (arguments.is_string()) arguments = parse_exact_json(arguments.get<std::string>());
    const bool has_other_members =
        !call.contains("arguments") && !call.contains("parameters") && call.size() > 1;
    if (std::ranges::count(tools.names, name) == 0 || !arguments.is_object() || has_other_members) return {};
    calls.push_back({name, dump_json(arguments)});
  }
  return calls;
} catch (const Error&) {
  return {};
}

}  // namespace

CallReader::Found CallReader::read(std::string_view piece, bool is_last) {
  if (tools_.names.empty()) return {std::string(piece), {}};
  Found found;
  pending_ += piece;
  if (may_be_bare_ && !read_bare(is_last, found)) return found;
  while (read_tagged(is_last, found)) {
  }
  if (is_last && !has_calls_) found.content += blank_;
  return found;
}

// Returns false while it is too early to tell.
bool CallReader::read_bare(bool is_last, Found& found) {
  const size_t first = pending_.find_first_not_of(blanks);
  if (first == std::string::npos || pending_[first] == '{' || pending_[first] == '[') {
    if (!is_last) return false;
    take_calls(pending_, pending_.size(), found);
  }
  may_be_bare_ = false;
  return true;
}

// Takes the content up to the next call, and that call. Returns whether more may follow in `pending_`.
bool CallReader::read_tagged(bool is_last, Found& found) {
  const size_t start = pending_.find(call_start);
  if (start == std::string::npos) {
    const size_t last = pending_.rfind('<');
    const bool may_start =
        !is_last && last != std::string::npos && call_start.starts_with(pending_.substr(last));
    take_content(may_start ? last : pending_.size(), found);
    return false;
  }
  take_content(start, found);

  // A string among the arguments may hold the closing tag too.
  const auto up_to = [&](size_t end) {
    return std::string_view(pending_).substr(0, end).substr(call_start.size());
  };
  for (size_t end = 0; (end = pending_.find(call_end, tried_)) != std::string::npos;) {
    tried_ = end + call_end.size();
    if (take_calls(up_to(end), tried_, found)) return true;
  }
  if (!is_last) return false;
  if (!take_calls(up_to(pending_.size()), pending_.size(), found)) take_content(call_start.size(), found);
  return true;
}

// If `text` is calls, they take the place of `length` bytes.
bool CallReader::take_calls(std::string_view text, size_t length, Found& found) {
  const std::vector<ToolCall> calls = parse_calls(text, tools_);
  if (calls.empty()) return false;
  found.calls.insert(found.calls.end(), calls.begin(), calls.end());
  pending_.erase(0, length);
  tried_ = 0;
  return has_calls_ = true;
}

void CallReader::take_content(size_t length, Found& found) {
  if (length == 0) return;
  blank_.append(pending_, 0, length);
  pending_.erase(0, length);
  tried_ = 0;
  const size_t end = blank_.find_last_not_of(blanks) + 1;
  found.content.append(blank_, 0, end);
  blank_.erase(0, end);
}

}  // namespace attn_run::openai
