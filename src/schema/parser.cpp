#include "parser.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "attn_run/base/hash.h"

namespace attn_run::schema {
namespace {

using Kind = Shape::Kind;

// A collision only rules out one name for an extra key.
uint64_t extend_key_hash(uint64_t hash, uint8_t byte) { return (hash ^ byte) * 0x100000001B3; }

bool has_shape(const std::vector<Cursor>& cursors, ShapeId shape) {
  return std::ranges::binary_search(cursors, shape, {}, &Cursor::shape);
}

}  // namespace

Parser::Parser(const Grammar& grammar) : grammar_(&grammar) { add_shapes(Grammar::root, 0, top_.cursors); }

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

// Visits each key that an object may have next, with the position after it: the optional ones up to the
// next required one, and an extra one once none is required.
template <class Visit>
void Parser::for_each_key(const Cursor& cursor, Visit visit) const {
  const Shape& shape = shape_of(cursor);
  const auto count = static_cast<uint32_t>(shape.members.size());
  for (uint32_t index = cursor.position; index < count; ++index) {
    const Member& member = shape.members[index];
    if (fits(member.node)) visit(member.key, index + 1);
    if (member.required) return;
  }
  if (fits(shape.rest)) visit(Grammar::extra_key, count + 1);
}

bool Parser::take(std::string_view bytes) {
  return std::ranges::all_of(bytes, [&](char byte) { return take(static_cast<uint8_t>(byte)); });
}

bool Parser::take(uint8_t byte) {
  if (std::exchange(after_separator_, false)) {
    const Spacing spacing = byte == ' ' ? Spacing::spaced : Spacing::compact;
    if (spacing_ != Spacing::undecided && spacing_ != spacing) return false;
    spacing_ = spacing;
    if (byte == ' ') return true;
  }
  const bool closes = byte == ']' || byte == '}';
  switch (top_.cursors[0].phase) {
    case Phase::opened: return closes ? close(byte) : begin_member() && take_in_scalar(byte);
    case Phase::colon: after_separator_ = true; return byte == ':' && begin_value();
    default: return (closes || byte == ',') && top_is_whole() ? end_value(byte) : take_in_scalar(byte);
  }
}

bool Parser::take_in_scalar(uint8_t byte) {
  if (!keep_if([&](Cursor& cursor) { return advance(shape_of(cursor), cursor, byte); })) return false;
  if (!top_.is_key) return true;
  key_hash_ = extend_key_hash(key_hash_, byte);
  return top_.cursors[0].phase != Phase::done || end_key();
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

bool Parser::push(std::vector<Cursor> cursors, bool is_key) {
  if (cursors.empty()) return false;
  if (top_.cursors.size() > 1 || is_key) {
    std::ranges::sort(cursors, {}, &Cursor::shape);
    cursors.erase(std::ranges::unique(cursors, {}, &Cursor::shape).begin(), cursors.end());
  }
  const uint32_t depth = top_.depth + 1;
  top_ = {std::make_shared<const Level>(std::move(top_)), std::move(cursors), depth, is_key};
  key_hash_ = 0;
  return true;
}

// Returns the shapes that the finished value or key has.
std::vector<Cursor> Parser::pop() {
  keep_if([&](const Cursor& cursor) { return is_whole(shape_of(cursor), cursor); });
  Level child = std::move(top_);
  top_ = *child.parent;
  return std::move(child.cursors);
}

bool Parser::begin_member() {
  if (shape_of(top_.cursors[0]).kind == Kind::array) {
    return keep_if([&](Cursor& cursor) { return cursor.position++ < shape_of(cursor).most; }) &&
           begin_value();
  }
  std::vector<Cursor> keys;
  for (const Cursor& cursor : top_.cursors) {
    for_each_key(cursor, [&](ShapeId key, uint32_t /*position*/) { keys.push_back({key}); });
  }
  return push(std::move(keys), true);
}

bool Parser::begin_value() {
  std::vector<Cursor> values;
  for (Cursor& cursor : top_.cursors) {
    cursor.phase = Phase::member;
    add_shapes(shape_of(cursor).node_at(cursor.position - 1), top_.depth + 1, values);
  }
  return push(std::move(values), false);
}

bool Parser::end_key() {
  const std::vector<Cursor> keys = pop();
  bool is_extra = false;
  const bool taken = keep_if([&](Cursor& cursor) {
    uint32_t next = 0;
    for_each_key(cursor, [&](ShapeId key, uint32_t position) {
      if (next != 0 || !has_shape(keys, key)) return;
      if (key == Grammar::extra_key && !is_new_key(shape_of(cursor))) return;
      is_extra |= key == Grammar::extra_key;
      next = position;
    });
    cursor = {cursor.shape, next, Phase::colon};
    return next != 0;
  });
  if (is_extra && !assumes_new_keys_) {
    auto hashes = top_.extra_keys ? *top_.extra_keys : std::vector<uint64_t>();
    hashes.push_back(key_hash_);
    top_.extra_keys = std::make_shared<const std::vector<uint64_t>>(std::move(hashes));
  }
  return taken;
}

bool Parser::is_new_key(const Shape& object) {
  if (assumes_new_keys_) return assumed_a_key_ = true;
  if (top_.extra_keys && std::ranges::count(*top_.extra_keys, key_hash_) > 0) return false;
  return std::ranges::none_of(object.members, [&](const Member& member) {
    const std::string& name = grammar_->shapes[member.key].text;
    return std::accumulate(name.begin(), name.end(), uint64_t{0}, extend_key_hash) == key_hash_;
  });
}

bool Parser::end_value(uint8_t byte) {
  if (!top_.parent) return false;
  const std::vector<Cursor> values = pop();
  keep_if([&](const Cursor& cursor) {
    const Node& wanted = grammar_->nodes[shape_of(cursor).node_at(cursor.position - 1)];
    return std::ranges::any_of(
        values, [&](const Cursor& value) { return std::ranges::binary_search(wanted.shapes, value.shape); });
  });
  after_separator_ = byte == ',';
  return after_separator_ ? begin_member() : close(byte);
}

bool Parser::close(uint8_t byte) {
  return keep_if([&](Cursor& cursor) {
    const Shape& shape = shape_of(cursor);
    const bool enough = cursor.position >= shape.least;
    cursor = {cursor.shape, 0, Phase::done};
    return enough && (shape.kind == Kind::array ? byte == ']' : byte == '}');
  });
}

std::optional<uint32_t> Parser::room_for_text() const {
  std::optional<uint32_t> room;
  for (const Cursor& cursor : top_.cursors) {
    if (cursor.phase == Phase::text)
      room = std::max(room.value_or(0), shape_of(cursor).most - cursor.position);
  }
  return room;
}

bool Parser::keep_literals() {
  return keep_if([&](const Cursor& cursor) { return shape_of(cursor).kind == Kind::literal; });
}

uint64_t Parser::signature(uint64_t seed, uint32_t characters, uint32_t commas) const {
  std::vector<uint32_t> words = {static_cast<uint32_t>(spacing_), after_separator_};
  words.reserve(64);
  for (const Level* level = &top_; level; level = level->parent.get()) {
    words.push_back(static_cast<uint32_t>(level->cursors.size() * 2 + level->is_key));
    for (const Cursor& cursor : level->cursors) {
      const Shape& shape = shape_of(cursor);
      const uint32_t at = cursor.position;
      words.push_back(cursor.shape);
      words.push_back(static_cast<uint32_t>(cursor.phase) * 9 + (cursor.versus_lowest + 1) * 3 +
                      cursor.versus_highest + 1);
      // Of a count, only a bound that is within reach matters.
      const bool is_text = shape.kind == Kind::string || shape.kind == Kind::extra_key;
      const bool is_list = shape.kind == Kind::array && shape.members.empty();
      const uint32_t reach = (is_text ? characters : commas) + 2;
      words.push_back(is_text || is_list ? std::min(shape.least - std::min(at, shape.least), reach) : at);
      words.push_back(is_text || is_list ? std::min(shape.most - at, reach) : 0);
    }
  }
  return hash_bytes(std::as_bytes(std::span(words)), seed);
}

}  // namespace attn_run::schema
