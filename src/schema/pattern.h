// A constraint on a string's characters: a "pattern" or a "format".
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "automaton.h"

namespace attn_run::schema {

// Each reading's automaton is made when it is first needed, as most are never.
class Pattern {
 public:
  explicit Pattern(std::function<Automaton(Reading)> make, uint32_t longest = unbounded)
      : make_(std::move(make)), longest_(longest) {}

  const std::shared_ptr<const Automaton>& automaton(Reading reading) const {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<const Automaton>& made = automata_[static_cast<size_t>(reading)];
    if (!made) made = std::make_shared<const Automaton>(make_(reading));
    return made;
  }

  bool matches(std::string_view text, Reading reading) const { return automaton(reading)->accepts(text); }

  // In code points. Some validators refuse a longer text.
  uint32_t longest() const { return longest_; }

 private:
  std::function<Automaton(Reading)> make_;
  uint32_t longest_;
  mutable std::mutex mutex_;
  mutable std::array<std::shared_ptr<const Automaton>, 2> automata_;
};

using PatternPointer = std::shared_ptr<const Pattern>;

// Null if the format restricts no string.
PatternPointer find_format(std::string_view name);
std::vector<std::string_view> format_names();

}  // namespace attn_run::schema
