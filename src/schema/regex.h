// Regular expressions, in the syntax that JavaScript and Python share.
//
// PCRE2 can tell whether a text matches, but not whether a text can still be made to match, which is what
// decoding asks at every token. For that a pattern has to become a finite automaton, so we parse it
// ourselves.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "characters.h"

namespace attn_run::schema {

inline constexpr uint32_t unbounded = UINT32_MAX;

struct Regex {
  enum class Kind {
    character,  // one of `characters`
    sequence,
    choice,
    repeat,  // parts[0], from `least` to `most` times
    ahead,   // lookahead for parts[0]
    behind,  // lookbehind for one of `characters`
    end      // $
  };

  Kind kind;
  CharacterClass characters;
  std::vector<Regex> parts;
  uint32_t least = 0;
  uint32_t most = unbounded;
  bool negated = false;  // of a lookahead or lookbehind
};

// Bad syntax, or what no finite automaton can do, is an Error that gives the place.
Regex parse_regex(std::string_view pattern);

}  // namespace attn_run::schema
