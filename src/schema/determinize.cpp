// From a regex to a DFA: Thompson's construction gives an NFA, and the subset construction follows all of its
// paths at once.
//
// A lookahead is a second automaton that starts where it stands and must accept the rest of the text. So each
// thread of the NFA carries conditions: the states of the lookaheads that it has passed. They step along with
// it, and are sets of threads themselves.
#include <map>
#include <set>
#include <utility>

#include "automaton.h"

namespace attn_run::schema {
namespace {

constexpr size_t max_automaton_steps = 50'000'000;

// Numbers its values in the order in which they first come.
template <class T>
class Numbering {
 public:
  uint32_t id(T value) {
    const auto [known, added] = ids_.try_emplace(std::move(value), static_cast<uint32_t>(values_.size()));
    if (added) values_.push_back(&known->first);
    return known->second;
  }
  const T& operator[](uint32_t id) const { return *values_[id]; }
  uint32_t size() const { return static_cast<uint32_t>(values_.size()); }

 private:
  std::map<T, uint32_t> ids_;
  std::vector<const T*> values_;
};

class Determinizer {
 public:
  explicit Determinizer(size_t& steps) : steps_(steps) {}

  Automaton build(const Regex& regex, Match match, Reading reading) {
    uint32_t start = add(regex, match == Match::whole ? end_node : rest_node, reading);
    if (match == Match::anywhere) {
      const Regex any = {.kind = Regex::Kind::character, .characters = CharacterClass::everything()};
      start = add({.kind = Regex::Kind::repeat, .parts = {any}}, start, reading);
    }
    find_symbols();
    subsets_.id({});
    subsets_.id({{rest_node, {}}});

    Numbering<uint32_t> reached;
    reached.id(close({{start, {}}}, no_symbol));
    Automaton automaton;
    for (uint32_t index = 0; index < reached.size(); ++index) {
      spend(2 * spans_.size() + 100);
      std::vector<uint32_t> targets(members_.size());
      for (uint32_t symbol = 0; symbol < targets.size(); ++symbol)
        targets[symbol] = reached.id(step(reached[index], symbol));
      Automaton::State& state = automaton.states.emplace_back();
      state.accepts = accepts(reached[index]);
      for (const auto& [last, symbol] : spans_) state.extend(last, targets[symbol]);
    }
    return automaton;
  }

 private:
  struct NfaNode {
    enum class Kind { end, rest, character, fork, ahead, behind } kind;
    uint32_t next = 0;
    uint32_t other = 0;  // a set of characters, a fork's second way, or where a lookahead starts
    bool negated = false;
    uint32_t family = 0;  // if not 0, the same for each copy of this place in a repeat such as x{0,9}
  };
  using NodeKind = NfaNode::Kind;

  struct Condition {
    uint32_t subset;
    bool negated;

    auto operator<=>(const Condition&) const = default;
  };

  struct Thread {
    uint32_t node;
    std::set<Condition> conditions;

    auto operator<=>(const Thread&) const = default;
  };

  static constexpr uint32_t end_node = 0;   // accepts if the text ends here
  static constexpr uint32_t rest_node = 1;  // accepts whatever follows
  static constexpr uint32_t never = 0;      // the subsets that have decided
  static constexpr uint32_t always = 1;
  static constexpr uint32_t no_symbol = unbounded;

  void spend(size_t steps) {
    if ((steps_ += steps) > max_automaton_steps) fail_too_many_states();
  }

  uint32_t add(NfaNode node) {
    nodes_.push_back(node);
    return static_cast<uint32_t>(nodes_.size() - 1);
  }

  uint32_t set_of(const Regex& regex, Reading reading) {
    const auto [known, added] = set_ids_.try_emplace({&regex, reading});
    if (added) known->second = sets_.id(regex.characters.read(reading).ranges());
    return known->second;
  }

  // The node from which `regex` leads to `next`.
  uint32_t add(const Regex& regex, uint32_t next, Reading reading) {
    spend(30);
    const Reading inner = regex.negated ? opposite(reading) : reading;
    switch (regex.kind) {
      case Regex::Kind::character: return add({NodeKind::character, next, set_of(regex, reading)});
      case Regex::Kind::behind: return add({NodeKind::behind, next, set_of(regex, inner), regex.negated});
      case Regex::Kind::ahead:
        return add({NodeKind::ahead, next, add(regex.parts[0], rest_node, inner), regex.negated});
      case Regex::Kind::end: return add({NodeKind::ahead, next, add_ending(reading)});
      case Regex::Kind::repeat: return add_repeat(regex, next, reading);
      case Regex::Kind::sequence:
        for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part)
          next = add(*part, next, reading);
        return next;
      case Regex::Kind::choice: break;
    }
    uint32_t first = add(regex.parts[0], next, reading);
    for (size_t index = 1; index < regex.parts.size(); ++index)
      first = add({NodeKind::fork, first, add(regex.parts[index], next, reading)});
    return first;
  }

  // Python's $ also matches before a final newline.
  uint32_t add_ending(Reading reading) {
    if (reading == Reading::all) return end_node;
    return add({NodeKind::fork, end_node, add({NodeKind::character, end_node, sets_.id({{'\n', '\n'}})})});
  }

  uint32_t add_repeat(const Regex& regex, uint32_t next, Reading reading) {
    const Regex& part = regex.parts[0];
    uint32_t first = next;
    if (regex.most == unbounded) {
      first = add({NodeKind::fork, next});
      const uint32_t body = add(part, first, reading);
      nodes_[first].other = body;
    } else {
      const auto first_copy = static_cast<uint32_t>(nodes_.size());
      for (uint32_t count = regex.least; count < regex.most; ++count) {
        const auto copy = static_cast<uint32_t>(nodes_.size());
        first = add({NodeKind::fork, next, add(part, first, reading)});
        for (uint32_t node = copy; node < first; ++node) {
          if (nodes_[node].family == 0) nodes_[node].family = first_copy + node - copy;
        }
      }
    }
    for (uint32_t count = 0; count < regex.least; ++count) first = add(part, first, reading);
    return first;
  }

  // Characters that are in the same sets act alike, and are one symbol.
  void find_symbols() {
    std::vector<CharacterSet> sets;
    std::set<char32_t> lasts = {last_code_point};
    for (uint32_t id = 0; id < sets_.size(); ++id) {
      for (const CharacterSet::Range range : sets.emplace_back(sets_[id]).ranges()) {
        if (range.first > 0) lasts.insert(range.first - 1);
        lasts.insert(range.last);
      }
    }
    spend(lasts.size() * sets.size());
    for (const char32_t last : lasts) {
      std::vector<bool> is_in(sets.size());
      for (size_t id = 0; id < sets.size(); ++id) is_in[id] = sets[id].contains(last);
      spans_.emplace_back(last, members_.id(std::move(is_in)));
    }
  }

  // Returns whether the thread lives on.
  static bool require(Thread& thread, Condition condition) {
    if (condition.subset == never || condition.subset == always)
      return (condition.subset == always) != condition.negated;
    thread.conditions.insert(condition);
    return true;
  }

  // The subset of all that `open` reaches without a character, just after the symbol `previous`.
  uint32_t close(std::vector<Thread> open, uint32_t previous) {
    std::set<Thread> seen;
    while (!open.empty()) {
      Thread thread = std::move(open.back());
      open.pop_back();
      spend(10 + 10 * thread.conditions.size());
      if (thread.node == rest_node && thread.conditions.empty()) return always;
      if (!seen.insert(thread).second) continue;
      const NfaNode node = nodes_[thread.node];
      bool passes = node.kind == NodeKind::fork;
      if (passes) open.push_back({node.other, thread.conditions});
      if (node.kind == NodeKind::behind)
        passes = (previous != no_symbol && members_[previous][node.other]) != node.negated;
      if (node.kind == NodeKind::ahead)
        passes = require(thread, {close({{node.other, {}}}, previous), node.negated});
      if (passes) open.push_back({node.next, std::move(thread.conditions)});
    }
    // In a family, the later node has more repeats left, and can do all that an earlier one can.
    std::set<Thread> families;
    for (auto thread = seen.rbegin(); thread != seen.rend(); ++thread) {
      const NfaNode& node = nodes_[thread->node];
      if (node.kind > NodeKind::character) continue;
      if (node.family == 0 || families.insert({node.family, thread->conditions}).second)
        open.push_back(*thread);
    }
    return subsets_.id(std::move(open));
  }

  uint32_t step(uint32_t subset, uint32_t symbol) {
    std::vector<Thread> moved;
    spend(1 + subsets_[subset].size());
    for (const Thread& thread : subsets_[subset]) {
      const NfaNode& node = nodes_[thread.node];
      if (node.kind == NodeKind::end || (node.kind == NodeKind::character && !members_[symbol][node.other]))
        continue;
      Thread next = {node.next, {}};
      const auto holds = [&](Condition old) {
        return require(next, {step_condition(old.subset, symbol), old.negated});
      };
      if (std::ranges::all_of(thread.conditions, holds)) moved.push_back(std::move(next));
    }
    return moved.empty() ? never : close(std::move(moved), symbol);
  }

  // Many threads share a condition, so its steps are remembered.
  uint32_t step_condition(uint32_t subset, uint32_t symbol) {
    spend(5);
    const auto [known, added] = condition_steps_.try_emplace({subset, symbol});
    if (added) known->second = step(subset, symbol);
    return known->second;
  }

  bool accepts(uint32_t subset) {
    spend(subsets_[subset].size());
    return std::ranges::any_of(subsets_[subset], [&](const Thread& thread) {
      return thread.node <= rest_node && std::ranges::all_of(thread.conditions, [&](Condition condition) {
               return accepts(condition.subset) != condition.negated;
             });
    });
  }

  std::vector<NfaNode> nodes_ = {{NodeKind::end}, {NodeKind::rest, rest_node}};
  Numbering<std::vector<CharacterSet::Range>> sets_;
  std::map<std::pair<const Regex*, Reading>, uint32_t> set_ids_;
  Numbering<std::vector<bool>> members_;              // [symbol][set]
  std::vector<std::pair<char32_t, uint32_t>> spans_;  // the last code point of each run, and its symbol
  Numbering<std::vector<Thread>> subsets_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> condition_steps_;
  size_t& steps_;
};

}  // namespace

Automaton determinize(const Regex& regex, Match match, Reading reading, size_t& steps) {
  return Determinizer(steps).build(regex, match, reading);
}

}  // namespace attn_run::schema
