// Reads the keywords that hold no other schema: types, bounds, counts, patterns and formats.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "rules.h"

namespace attn_run::schema {

// An Error unless it `holds`.
void expect(bool holds, std::string_view keyword, const Json& value, std::string_view expected);

// Null if the schema does not have it.
const Json* find_keyword(const Json& schema, const char* keyword);

class ScalarKeywords {
 public:
  // Returns whether `keyword` is one of them. `schema` holds it, and those that change its meaning.
  bool read(const Json& schema, std::string_view keyword, const Json& value, Rule& rule);

  // One for each text, however often the schema repeats it.
  PatternPointer pattern(const std::string& text);

 private:
  std::map<std::string, PatternPointer> patterns_;
  std::shared_ptr<size_t> steps_ = std::make_shared<size_t>(0);  // that all their automata took
};

}  // namespace attn_run::schema
