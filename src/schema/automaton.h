// Sets of strings as deterministic finite automata (DFAs) over code points.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "regex.h"

namespace attn_run::schema {

// State 0 is the start.
struct Automaton {
  // For the code points after the previous edge's, up to `last`.
  struct Edge {
    char32_t last;
    uint32_t target;
  };

  struct State {
    bool accepts = false;
    std::vector<Edge> edges;  // they cover every code point

    void extend(char32_t last, uint32_t target) {
      if (!edges.empty() && edges.back().target == target) edges.pop_back();
      edges.push_back({last, target});
    }
    auto edge_for(char32_t code) const { return std::ranges::lower_bound(edges, code, {}, &Edge::last); }
  };

  std::vector<State> states;

  bool accepts(std::string_view text) const;
  // Every state can be reached.
  bool is_empty() const { return std::ranges::none_of(states, &State::accepts); }
};

// Whether a regex must match all of a text, or may match anywhere in it, as a schema's "pattern" does.
enum class Match { whole, anywhere };

// An automaton can be exponentially larger than its regex. All of these give an Error past a limit.
// `steps` counts the work, so that the patterns of one schema can share the limit.
Automaton determinize(const Regex& regex, Match match, Reading reading, size_t& steps);
Automaton automaton_of(const std::vector<std::string_view>& texts);
Automaton intersection(const Automaton& a, const Automaton& b);
Automaton complement(Automaton automaton);
[[noreturn]] void fail_too_many_states();

// The strings that an automaton accepts and whose length is within bounds. It knows which beginnings can
// still be finished. `length` is always that of the beginning, in code points.
class Language {
 public:
  Language(std::shared_ptr<const Automaton> automaton, uint32_t least, uint32_t most);

  uint32_t next(uint32_t state, char32_t code) const {
    return automaton_->states[state].edge_for(code)->target;
  }

  bool can_end(uint32_t state, uint32_t length) const {
    return length >= least_ && automaton_->states[state].accepts;
  }

  bool can_finish(uint32_t state, uint32_t length) const {
    const uint32_t more = shortest_[least_ - std::min(length, least_)][state];
    return more != unbounded && uint64_t{length} + more <= most_;
  }

  // Whether it can finish by way of one of these characters.
  bool can_take(uint32_t state, uint32_t length, CharacterSet::Range next) const;

  // How many strings it has, counting no further than `enough`.
  uint64_t count(uint64_t enough) const;

  // Equal for two places, in any languages, from which the same texts of up to `reach` characters can be
  // written.
  uint64_t signature(uint32_t state, uint32_t length, uint32_t reach) const;

  size_t size_in_bytes() const { return size_in_bytes_; }

 private:
  std::shared_ptr<const Automaton> automaton_;
  uint32_t least_;
  uint32_t most_;
  // [n][state]: the length of the shortest ending that has at least n characters, or `unbounded`
  std::vector<std::vector<uint32_t>> shortest_;
  uint32_t longest_ending_ = 0;  // of those
  uint64_t hash_ = 0;            // of the automaton
  size_t size_in_bytes_ = 0;
};

}  // namespace attn_run::schema
