#include "automaton.h"

#include <array>
#include <map>
#include <span>
#include <unordered_map>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"

namespace attn_run::schema {
namespace {

constexpr size_t max_edges = 4'000'000;
constexpr size_t max_length_steps = 40'000'000;

// Visits each edge's target with its number of characters. Surrogates are none, as UTF-8 cannot hold them.
template <class Visit>
void for_each_target(const Automaton::State& state, Visit visit) {
  const auto characters_below = [](char32_t end) {
    return end - (std::clamp(end, U'\xD800', U'\xE000') - 0xD800);
  };
  uint32_t before = 0;
  for (const Automaton::Edge edge : state.edges) {
    const uint32_t through = characters_below(edge.last + 1);
    if (through > before) visit(edge.target, through - before);
    before = through;
  }
}

// For each state, the fewest characters that lead to one that accepts.
std::vector<uint32_t> distances(const Automaton& automaton) {
  std::vector<uint32_t> distance(automaton.states.size(), unbounded);
  std::vector<std::vector<uint32_t>> sources(distance.size());
  std::vector<uint32_t> queue;
  for (uint32_t state = 0; state < distance.size(); ++state) {
    for_each_target(automaton.states[state],
                    [&](uint32_t target, uint32_t) { sources[target].push_back(state); });
    if (!automaton.states[state].accepts) continue;
    distance[state] = 0;
    queue.push_back(state);
  }
  for (size_t index = 0; index < queue.size(); ++index) {
    for (const uint32_t source : sources[queue[index]]) {
      if (distance[source] != unbounded) continue;
      distance[source] = distance[queue[index]] + 1;
      queue.push_back(source);
    }
  }
  return distance;
}

}  // namespace

void fail_too_many_states() {
  fail("its automaton passes the limit on size. Use smaller counts, or anchor it with ^ and $");
}

bool Automaton::accepts(std::string_view text) const {
  uint32_t state = 0;
  for (const char32_t code : code_points(text)) state = states[state].edge_for(code)->target;
  return states[state].accepts;
}

Automaton automaton_of(const std::vector<std::string_view>& texts) {
  constexpr uint32_t dead = 1;
  std::vector<std::map<char32_t, uint32_t>> trie(2);
  Automaton automaton = {std::vector<Automaton::State>(2)};
  for (const std::string_view text : texts) {
    uint32_t state = 0;
    for (const char32_t code : code_points(text)) {
      state = trie[state].emplace(code, static_cast<uint32_t>(trie.size())).first->second;
      if (state == trie.size()) trie.emplace_back();
      if (3 * trie.size() > max_edges) fail_too_many_states();
    }
    automaton.states.resize(trie.size());
    automaton.states[state].accepts = true;
  }
  for (size_t index = 0; index < trie.size(); ++index) {
    Automaton::State& state = automaton.states[index];
    char32_t next = 0;
    for (const auto& [code, target] : trie[index]) {
      if (code > next) state.extend(code - 1, dead);
      state.extend(code, target);
      next = code + 1;
    }
    if (next <= last_code_point) state.extend(last_code_point, dead);
  }
  return automaton;
}

Automaton intersection(const Automaton& a, const Automaton& b) {
  std::vector<std::pair<uint32_t, uint32_t>> pairs = {{0, 0}};
  std::unordered_map<uint64_t, uint32_t> ids = {{0, 0}};
  Automaton both;
  for (size_t edges = 0; both.states.size() < pairs.size();) {
    const Automaton::State& left = a.states[pairs[both.states.size()].first];
    const Automaton::State& right = b.states[pairs[both.states.size()].second];
    Automaton::State& state = both.states.emplace_back();
    state.accepts = left.accepts && right.accepts;
    for (auto x = left.edges.begin(), y = right.edges.begin(); x != left.edges.end();) {
      const auto [known, added] =
          ids.try_emplace(uint64_t{x->target} << 32 | y->target, static_cast<uint32_t>(pairs.size()));
      if (added) pairs.emplace_back(x->target, y->target);
      const char32_t last = std::min(x->last, y->last);
      state.extend(last, known->second);
      if (x->last == last) ++x;
      if (y->last == last) ++y;
      if (++edges > max_edges) fail_too_many_states();
    }
  }
  return both;
}

Automaton complement(Automaton automaton) {
  for (Automaton::State& state : automaton.states) state.accepts = !state.accepts;
  return automaton;
}

Language::Language(std::shared_ptr<const Automaton> automaton, uint32_t least, uint32_t most)
    : automaton_(std::move(automaton)), least_(least), most_(most), shortest_{distances(*automaton_)} {
  const std::vector<Automaton::State>& states = automaton_->states;
  size_t edges = 0;
  for (const Automaton::State& state : states) {
    edges += state.edges.size() + 8;
    hash_ = hash_bytes(std::as_bytes(std::span(state.edges)), hash_ + state.accepts);
  }
  if (edges * least > max_length_steps) fail("minLength is too large to combine with this pattern. Lower it");
  size_in_bytes_ = edges * sizeof(Automaton::Edge) + states.size() * (least + 1) * sizeof(uint32_t);
  while (shortest_.size() <= least) {
    std::vector<uint32_t> row(states.size(), unbounded);
    for (size_t state = 0; state < states.size(); ++state) {
      for_each_target(states[state], [&](uint32_t target, uint32_t) {
        const uint32_t rest = shortest_.back()[target];
        if (rest != unbounded) row[state] = std::min(row[state], rest + 1);
      });
    }
    shortest_.push_back(std::move(row));
  }
  for (const std::vector<uint32_t>& row : shortest_) {
    for (const uint32_t length : row)
      longest_ending_ = std::max(longest_ending_, length == unbounded ? 0 : length);
  }
}

bool Language::can_take(uint32_t state, uint32_t length, CharacterSet::Range next) const {
  for (auto edge = automaton_->states[state].edge_for(next.first);; ++edge) {
    if (can_finish(edge->target, length + 1)) return true;
    if (edge->last >= next.last) return false;
  }
}

// Each beginning of one length that can be finished stands for at least one string of its own.
uint64_t Language::count(uint64_t enough) const {
  uint64_t ended = 0;
  std::map<uint32_t, uint64_t> beginnings = {{0, 1}};  // by their state
  for (uint32_t length = 0; !beginnings.empty(); ++length) {
    std::map<uint32_t, uint64_t> longer;
    uint64_t open = 0;
    for (const auto& [state, ways] : beginnings) {
      if (can_end(state, length)) ended += ways;
      for_each_target(automaton_->states[state], [&, paths = ways](uint32_t target, uint32_t characters) {
        if (!can_finish(target, length + 1)) return;
        longer[target] += paths * characters;
        open += paths * characters;
      });
    }
    if (ended + open >= enough) return enough;
    beginnings = std::move(longer);
  }
  return ended;
}

uint64_t Language::signature(uint32_t state, uint32_t length, uint32_t reach) const {
  const std::array words = {state, least_ - std::min(length, least_),
                            std::min(most_ - length, longest_ending_ + reach + 1)};
  return hash_bytes(std::as_bytes(std::span(words)), hash_ + longest_ending_);
}

}  // namespace attn_run::schema
