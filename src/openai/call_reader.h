#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "attn_run/openai/openai.h"

namespace attn_run::openai {

inline constexpr std::string_view call_start = "<tool_call>";
inline constexpr std::string_view call_end = "</tool_call>";

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object
};

// Splits an answer into content and tool calls, in the same way wherever its pieces end.
class CallReader {
 public:
  struct Found {
    std::string content;
    std::vector<ToolCall> calls;
  };

  explicit CallReader(const ToolUse& tools) : tools_(tools), may_be_bare_(tools.bare) {}

  // What can no longer change.
  Found read(std::string_view piece, bool is_last);

 private:
  bool read_bare(bool is_last, Found& found);
  bool read_tagged(bool is_last, Found& found);
  bool take_calls(std::string_view text, size_t length, Found& found);
  void take_content(size_t length, Found& found);

  const ToolUse& tools_;
  std::string pending_;
  std::string blank_;  // white space before `pending_`, which is content only if more content follows
  size_t tried_ = 0;   // no closing tag before this place in `pending_` ends a call
  bool may_be_bare_;
  bool has_calls_ = false;
};

}  // namespace attn_run::openai
