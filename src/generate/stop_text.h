#pragma once

#include <algorithm>
#include <span>
#include <string>

namespace attn_run {

// Adds `piece` to `text`. If that completes a stop string, cuts the text before it and returns true.
inline bool append_until_stop(std::string& text, std::string_view piece, std::span<const std::string> stops) {
  const size_t old_size = text.size();
  text += piece;
  size_t cut = std::string::npos;
  for (const std::string& stop : stops)
    cut = std::min(cut, text.find(stop, old_size - std::min(old_size, stop.size() - 1)));
  if (cut != std::string::npos) text.resize(cut);
  return cut != std::string::npos;
}

// The text less any end that may yet turn out to start a stop string.
inline std::string_view before_possible_stop(std::string_view text, std::span<const std::string> stops) {
  size_t held = 0;
  for (const std::string_view stop : stops) {
    for (size_t length = std::min(stop.size() - 1, text.size()); length > held; --length) {
      if (text.ends_with(stop.substr(0, length))) held = length;
    }
  }
  return text.substr(0, text.size() - held);
}

}  // namespace attn_run
