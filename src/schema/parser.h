#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scalars.h"

namespace attn_run::schema {

// Reads JSON a byte at a time, and takes a byte only if a valid value can still come of it. Copies are cheap.
//
// Brackets nest alike in every alternative, so one stack serves all: each level holds the shapes that its
// value may still have, and a finished value rules out those of its parent that wanted something else.
//
// Repeats are the exception. take() refuses a key or a unique item only once it has ended, so can_finish()
// looks ahead for whether the text can still become a new one.
class Parser {
 public:
  // With `may_lead`, a little white space may come before the value.
  explicit Parser(const Grammar& grammar, bool may_lead = false);

  // After a refusal the parser is of no further use.
  bool take(uint8_t byte);
  bool take(std::string_view bytes);

  // At least those that take() would.
  ByteSet likely_bytes() const;

  bool complete() const;

  // How many bytes of white space came before the value.
  uint32_t lead_size() const { return lead_size_; }

  // The shapes that the innermost value may still have.
  std::span<const Cursor> cursors() const { return top_.cursors; }
  const Shape& shape_of(const Cursor& cursor) const { return grammar_->shapes[cursor.shape]; }

  // Whether it is between two characters of a text that is no literal.
  bool is_in_text() const;

  // Leaves only the strings that enum, const or a property's name spell out. Returns whether there are any.
  bool keep_literals();

  // Whether the key or item in hand has so far been like an earlier one, and might have nowhere else to go.
  bool may_repeat() const;
  bool can_finish() const;

  // From now on, takes every key and item as new, and notes where that mattered. That makes states repeat, so
  // they can be cached.
  void assume_no_repeats() { assumes_ = true; }
  bool assumed() const { return assumed_; }

  // Equal for two parsers that, assuming no repeats, take the same texts of up to `characters` bytes of the
  // current string and up to `commas` commas.
  uint64_t signature(uint64_t seed, uint32_t characters, uint32_t commas) const;

 private:
  struct Level {
    std::shared_ptr<const Level> parent;
    std::vector<Cursor> cursors;  // never empty; sorted by shape
    uint32_t depth = 0;           // the containers around it
    bool is_key = false;
    bool is_recorded = false;  // in `text_` from `start`, as keys and all within unique items are
    bool may_run_out = false;  // it must be new, and perhaps cannot be
    uint32_t start = 0;
    std::shared_ptr<const std::string> earlier;  // a container's extra keys or unique items, a line each
  };

  // Whether a space follows each comma and colon. The first decides for all.
  enum class Spacing : uint8_t { undecided, spaced, compact };
  // What white space may still come before the value.
  enum class Lead : uint8_t { none, newline, space, space_or_newlines };

  bool fits(NodeId node) const { return top_.depth + 1 + grammar_->nodes[node].depth <= max_depth; }
  bool top_is_whole() const;
  bool has_whole(const std::vector<Cursor>& finished, NodeId node) const;

  template <class Keep>
  bool keep_if(Keep keep);
  template <class Visit>
  void for_each_key(const Cursor& cursor, Visit visit) const;
  uint64_t properties_left(const Shape& object, size_t from) const;

  bool take_lead(uint8_t byte);
  bool take_in_scalar(uint8_t byte);
  void record(uint8_t byte);
  void add_shapes(NodeId node, uint32_t depth, std::vector<Cursor>& cursors) const;
  bool push(std::vector<Cursor> cursors, bool is_key, bool may_run_out);
  Level pop();
  bool begin_member();
  bool begin_value();
  bool end_key();
  bool end_value(uint8_t byte);
  bool close(uint8_t byte);
  bool is_new(const Level& finished, const Shape& container);
  void remember(const Level& finished);

  const Grammar* grammar_;
  Level top_;
  std::string text_;  // without the spaces after separators
  Spacing spacing_ = Spacing::undecided;
  Lead lead_ = Lead::none;
  uint8_t lead_size_ = 0;
  bool after_separator_ = false;
  bool assumes_ = false;
  bool assumed_ = false;
};

}  // namespace attn_run::schema
