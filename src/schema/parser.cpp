#include "parser.h"

#include <algorithm>
#include <utility>

#include "attn_run/base/hash.h"
#include "repeats.h"

namespace attn_run::schema {
namespace {

// A search that finds nothing new in so many steps takes it that there is nothing.
constexpr size_t max_search_steps = 20'000;

bool has_listed_key(const Grammar& grammar, const Shape& object, std::string_view begun) {
  return std::ranges::any_of(object.members, [&](const Member& member) {
    return grammar.shapes[member.key].literals[0].starts_with(begun);
  });
}

}  // namespace

Parser::Parser(const Grammar& grammar, bool may_lead) : grammar_(&grammar) {
  add_shapes(Grammar::root, 0, top_.cursors);
  const Shape& first = shape_of(top_.cursors[0]);
  if (first.kind != Shape::Kind::text) {
    if (may_lead) lead_ = Lead::space_or_newlines;
  } else if (may_lead && !first.language->can_take(0, 0, {' ', ' '})) {
    lead_ = Lead::space;
  } else {
    top_.cursors[0].phase = Phase::text;
  }
}

// `keep` may change the cursor. Returns whether any is left.
template <class Keep>
bool Parser::keep_if(Keep keep) {
  size_t kept = 0;
  for (Cursor cursor : top_.cursors) {
    if (keep(cursor)) top_.cursors[kept++] = cursor;
  }
  top_.cursors.resize(kept);
  return kept > 0;
}

// How many properties an object could have from its member `from` on.
uint64_t Parser::properties_left(const Shape& object, size_t from) const {
  uint64_t left = 0;
  for (size_t index = from; index < object.members.size(); ++index) left += fits(object.members[index].node);
  for (const Extra& extra : object.extras) left += fits(extra.node) ? extra.capacity : 0;
  return left;
}

// Visits the index of each member or extra that an object may have next: the optional ones up to the next
// required one, and the extras once none is required. A key must leave a way to meet the counts of
// properties.
template <class Visit>
void Parser::for_each_key(const Cursor& cursor, Visit visit) const {
  const Shape& shape = shape_of(cursor);
  const uint32_t count = cursor.state;
  const bool has_too_few = count < shape.least && shape.least > shape.required;
  const auto listed = static_cast<uint32_t>(shape.members.size());
  // Once among the extras, it has made sure of enough.
  uint64_t left =
      has_too_few && cursor.position <= listed ? properties_left(shape, cursor.position) : unbounded;
  for (uint32_t index = cursor.position; index < listed; ++index) {
    if (count + left < shape.least) return;
    const Member& member = shape.members[index];
    if (fits(member.node) && uint64_t{count} + member.required_after < shape.most) visit(index);
    if (member.required) return;
    left -= fits(member.node);
  }
  if (count + left < shape.least || count >= shape.most) return;
  for (uint32_t index = 0; index < shape.extras.size(); ++index) {
    if (fits(shape.extras[index].node)) visit(listed + index);
  }
}

bool Parser::take(std::string_view bytes) {
  return std::ranges::all_of(bytes, [&](char byte) { return take(static_cast<uint8_t>(byte)); });
}

bool Parser::take(uint8_t byte) {
  if (lead_ != Lead::none && take_lead(byte)) return true;
  if (std::exchange(after_separator_, false)) {
    const Spacing spacing = byte == ' ' ? Spacing::spaced : Spacing::compact;
    if (spacing_ != Spacing::undecided && spacing_ != spacing) return false;
    spacing_ = spacing;
    if (byte == ' ') return true;
  }
  const bool closes = byte == ']' || byte == '}';
  switch (top_.cursors[0].phase) {
    case Phase::opened: return closes ? close(byte) : begin_member() && take_in_scalar(byte);
    case Phase::colon:
      after_separator_ = true;
      record(byte);
      return byte == ':' && begin_value();
    default:
      return (closes || byte == ',') && top_.parent && top_is_whole() ? end_value(byte)
                                                                      : take_in_scalar(byte);
  }
}

bool Parser::take_lead(uint8_t byte) {
  const Lead lead = std::exchange(lead_, Lead::none);
  if (byte == ' ' ? lead == Lead::newline : byte != '\n' || lead == Lead::space) return false;
  if (byte == '\n' && lead != Lead::newline) lead_ = Lead::newline;
  if (shape_of(top_.cursors[0]).kind == Shape::Kind::text) top_.cursors[0].phase = Phase::text;
  ++lead_size_;
  return true;
}

ByteSet Parser::likely_bytes() const {
  ByteSet bytes;
  for (const uint8_t byte : {' ', '\n', ',', ':', ']', '}'}) bytes.set(byte);
  for (const Cursor& cursor : top_.cursors) add_likely_bytes(shape_of(cursor), cursor, bytes);
  return bytes;
}

void Parser::record(uint8_t byte) {
  if (top_.is_recorded && !assumes_) text_ += static_cast<char>(byte);
}

bool Parser::take_in_scalar(uint8_t byte) {
  if (!keep_if([&](Cursor& cursor) { return advance(shape_of(cursor), cursor, byte, top_.is_recorded); }))
    return false;
  record(byte);
  return !top_.is_key || byte != '"' || !top_is_whole() || end_key();
}

bool Parser::top_is_whole() const {
  return std::ranges::any_of(top_.cursors,
                             [&](const Cursor& cursor) { return is_whole(shape_of(cursor), cursor); });
}

bool Parser::complete() const { return !top_.parent && top_is_whole(); }

void Parser::add_shapes(NodeId node, uint32_t depth, std::vector<Cursor>& cursors) const {
  for (const ShapeId shape : grammar_->nodes[node].shapes) {
    if (depth + grammar_->shapes[shape].depth <= max_depth) cursors.push_back({shape});
  }
}

bool Parser::push(std::vector<Cursor> cursors, bool is_key, bool may_run_out) {
  if (cursors.empty()) return false;
  if (top_.cursors.size() > 1 || is_key) {
    std::ranges::sort(cursors, {}, &Cursor::shape);
    cursors.erase(std::ranges::unique(cursors, {}, &Cursor::shape).begin(), cursors.end());
  }
  if (!top_.is_recorded) text_.clear();
  assumed_ |= may_run_out;
  Level child = {.cursors = std::move(cursors),
                 .depth = top_.depth + 1,
                 .is_key = is_key,
                 .is_recorded = top_.is_recorded || is_key || may_run_out,
                 .may_run_out = may_run_out,
                 .start = static_cast<uint32_t>(text_.size())};
  child.parent = std::make_shared<const Level>(std::move(top_));
  top_ = std::move(child);
  return true;
}

// Returns the finished value or key, with the shapes that it has.
Parser::Level Parser::pop() {
  keep_if([&](const Cursor& cursor) { return is_whole(shape_of(cursor), cursor); });
  Level child = std::move(top_);
  top_ = *child.parent;
  return child;
}

bool Parser::has_whole(const std::vector<Cursor>& finished, NodeId node) const {
  return std::ranges::any_of(finished, [&](const Cursor& cursor) {
    return std::ranges::binary_search(grammar_->nodes[node].shapes, cursor.shape);
  });
}

bool Parser::begin_member() {
  if (shape_of(top_.cursors[0]).kind == Shape::Kind::array) {
    return keep_if([&](Cursor& cursor) { return cursor.position++ < shape_of(cursor).most; }) &&
           begin_value();
  }
  std::vector<Cursor> keys;
  bool may_run_out = false;
  for (const Cursor& cursor : top_.cursors) {
    const Shape& shape = shape_of(cursor);
    for_each_key(cursor, [&](uint32_t index) {
      if (index < shape.members.size()) return keys.push_back({shape.members[index].key});
      for (const ShapeId key : grammar_->nodes[shape.extras[index - shape.members.size()].key].shapes) {
        keys.push_back({key});
        may_run_out |= !grammar_->shapes[key].is_free_string() || grammar_->shapes[key].most != unbounded;
      }
    });
  }
  return push(std::move(keys), true, may_run_out);
}

bool Parser::begin_value() {
  std::vector<Cursor> values;
  bool unique = false;
  for (Cursor& cursor : top_.cursors) {
    cursor.phase = Phase::member;
    unique |= shape_of(cursor).unique;
    add_shapes(shape_of(cursor).node_at(cursor.position - 1), top_.depth + 1, values);
  }
  return push(std::move(values), false, unique);
}

bool Parser::end_key() {
  const Level key = pop();
  bool is_extra = false;
  const bool taken = keep_if([&](Cursor& cursor) {
    const Shape& shape = shape_of(cursor);
    uint32_t next = 0;
    for_each_key(cursor, [&](uint32_t index) {
      if (next != 0) return;
      if (index < shape.members.size()) {
        if (std::ranges::binary_search(key.cursors, shape.members[index].key, {}, &Cursor::shape))
          next = index + 1;
      } else if (has_whole(key.cursors, shape.extras[index - shape.members.size()].key) &&
                 is_new(key, shape)) {
        is_extra = true;
        next = index + 1;
      }
    });
    // A count that no longer matters stands still, so that states repeat.
    const uint32_t count =
        shape.most == unbounded ? std::min(cursor.state + 1, shape.least) : cursor.state + 1;
    cursor = {cursor.shape, next, count, Phase::colon};
    return next != 0;
  });
  if (is_extra) remember(key);
  return taken;
}

bool Parser::end_value(uint8_t byte) {
  const Level value = pop();
  const bool taken = keep_if([&](const Cursor& cursor) {
    const Shape& shape = shape_of(cursor);
    return has_whole(value.cursors, shape.node_at(cursor.position - 1)) &&
           (!shape.unique || is_new(value, shape));
  });
  if (!taken) return false;
  if (byte != ',') return close(byte);
  if (value.may_run_out) remember(value);
  record(byte);
  after_separator_ = true;
  return begin_member();
}

bool Parser::close(uint8_t byte) {
  record(byte);
  return keep_if([&](Cursor& cursor) {
    const Shape& shape = shape_of(cursor);
    const Cursor last = std::exchange(cursor, {.shape = cursor.shape, .phase = Phase::done});
    if (shape.kind == Shape::Kind::array) return byte == ']' && last.position >= shape.least;
    const Member* next = last.position < shape.members.size() ? &shape.members[last.position] : nullptr;
    return byte == '}' && last.state >= shape.least &&
           (next == nullptr || (!next->required && next->required_after == 0));
  });
}

bool Parser::is_new(const Level& finished, const Shape& container) {
  if (assumes_) return assumed_ = true;
  const std::string_view text = std::string_view(text_).substr(finished.start);
  if (finished.is_key && has_listed_key(*grammar_, container, text)) return false;
  return !top_.earlier || !any_line_could_be(*top_.earlier, text, true);
}

void Parser::remember(const Level& finished) {
  if (assumes_) return;
  top_.earlier = std::make_shared<const std::string>((top_.earlier ? *top_.earlier : "") +
                                                     text_.substr(finished.start) + '\n');
}

bool Parser::may_repeat() const {
  for (const Level* level = &top_; level->is_recorded; level = level->parent.get()) {
    if (!level->may_run_out) continue;
    const Level& container = *level->parent;
    const std::string_view text = std::string_view(text_).substr(level->start);
    if (container.earlier && any_line_could_be(*container.earlier, text, false)) return true;
    const auto lists_it = [&](const Cursor& cursor) {
      return has_listed_key(*grammar_, shape_of(cursor), text);
    };
    if (level->is_key && std::ranges::any_of(container.cursors, lists_it)) return true;
  }
  return false;
}

// A depth-first search for a text that is unlike all earlier ones. It can only go where those went, so it is
// short.
bool Parser::can_finish() const {
  if (!may_repeat()) return true;
  std::vector<Parser> open = {*this};
  for (size_t steps = 0; !open.empty() && steps < max_search_steps; ++steps) {
    const Parser from = std::move(open.back());
    open.pop_back();
    const ByteSet likely = from.likely_bytes();
    Parser probe = from;
    for (unsigned byte = ' '; byte < 256; ++byte) {
      if (!likely[byte] || !(probe = from).take(static_cast<uint8_t>(byte))) continue;
      if (!probe.may_repeat()) return true;
      open.push_back(probe);
    }
  }
  return false;
}

bool Parser::is_in_text() const {
  return std::ranges::any_of(top_.cursors, [](const Cursor& cursor) { return cursor.phase == Phase::text; });
}

bool Parser::keep_literals() {
  return keep_if([&](const Cursor& cursor) { return shape_of(cursor).kind == Shape::Kind::literals; });
}

uint64_t Parser::signature(uint64_t seed, uint32_t characters, uint32_t commas) const {
  std::vector<uint64_t> words;
  words.reserve(64);
  words.push_back(static_cast<uint64_t>(spacing_) << 16 | static_cast<uint64_t>(lead_) << 8 |
                  after_separator_);
  for (const Level* level = &top_; level; level = level->parent.get()) {
    words.push_back(level->cursors.size() * 8 + level->is_key * 4u + level->is_recorded * 2u +
                    level->may_run_out);
    for (const Cursor& cursor : level->cursors) {
      const Shape& shape = shape_of(cursor);
      words.push_back(uint64_t{cursor.shape} << 8 | static_cast<uint64_t>(cursor.phase));
      if (!shape.is_container()) {
        words.push_back(scalar_signature(shape, cursor, characters));
      } else if (shape.kind == Shape::Kind::array) {
        words.push_back(std::min<uint64_t>(cursor.position, shape.members.size() + 1));
        words.push_back(count_signature(shape, cursor.position, commas));
      } else {
        words.push_back(uint64_t{cursor.position} << 32 | cursor.state);
      }
    }
  }
  return hash_bytes(std::as_bytes(std::span(words)), seed);
}

}  // namespace attn_run::schema
