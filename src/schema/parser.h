#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "scalars.h"

namespace attn_run::schema {

// Reads JSON a byte at a time, and takes a byte only if a valid value can still come of it. Copies are cheap.
//
// Brackets nest alike in every alternative, so one stack serves all: each level holds the shapes that its
// value may still have, and a finished value rules out those of its parent that wanted something else.
class Parser {
 public:
  explicit Parser(const Grammar& grammar);

  // After a refusal the parser is of no further use.
  bool take(uint8_t byte);
  bool take(std::string_view bytes);

  bool complete() const;

  // Between two characters of a string that may hold any text: how many more it has room for.
  std::optional<uint32_t> room_for_text() const;

  // Leaves only the strings that enum, const or a property's name spell out. Returns whether there are any.
  bool keep_literals();

  // From now on, takes any extra key as new, and notes it. That makes states repeat, so they can be cached.
  void assume_new_keys() { assumes_new_keys_ = true; }
  bool assumed_a_key() const { return assumed_a_key_; }

  // Equal for two parsers that, assuming new keys, take the same texts of up to `characters` bytes of the
  // current string and up to `commas` commas.
  uint64_t signature(uint64_t seed, uint32_t characters, uint32_t commas) const;

 private:
  struct Level {
    std::shared_ptr<const Level> parent;
    std::vector<Cursor> cursors;  // never empty; sorted by shape
    uint32_t depth = 0;           // the containers around it
    bool is_key = false;
    std::shared_ptr<const std::vector<uint64_t>> extra_keys;  // hashes of those that an object has so far
  };

  // Whether a space follows each comma and colon. The first decides for all.
  enum class Spacing : uint8_t { undecided, spaced, compact };

  const Shape& shape_of(const Cursor& cursor) const { return grammar_->shapes[cursor.shape]; }
  bool fits(NodeId node) const { return top_.depth + 1 + grammar_->nodes[node].depth <= max_depth; }
  bool top_is_whole() const;

  template <class Keep>
  bool keep_if(Keep keep);
  template <class Visit>
  void for_each_key(const Cursor& cursor, Visit visit) const;

  bool take_in_scalar(uint8_t byte);
  void add_shapes(NodeId node, uint32_t depth, std::vector<Cursor>& cursors) const;
  bool push(std::vector<Cursor> cursors, bool is_key);
  std::vector<Cursor> pop();
  bool begin_member();
  bool begin_value();
  bool end_key();
  bool is_new_key(const Shape& object);
  bool end_value(uint8_t byte);
  bool close(uint8_t byte);

  const Grammar* grammar_;
  Level top_;
  uint64_t key_hash_ = 0;  // of the key being read
  Spacing spacing_ = Spacing::undecided;
  bool after_separator_ = false;
  bool assumes_new_keys_ = false;
  bool assumed_a_key_ = false;
};

}  // namespace attn_run::schema
