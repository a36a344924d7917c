// Finds what a "$ref" points to: by JSON Pointer, by "$anchor", or by the "$id" of a schema in the same file.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>

#include "attn_run/base/json.h"

namespace attn_run::schema {

class References {
 public:
  // `id_keyword` is "$id", or "id" in draft 4.
  References(const Json& root, std::string id_keyword);

  // `from` is the schema that holds the reference. An Error if nothing is there.
  const Json& resolve(const Json& from, const std::string& reference);

  bool has_inner_ids() const { return !bases_.empty(); }

 private:
  void scan(const Json& json, std::string base, bool is_schema);
  const Json* find(const std::string& address);
  const Json* child(const Json& parent, const std::string& name);

  std::string id_keyword_;
  std::string root_base_;
  std::map<std::string, const Json*> named_;            // by address, which for an anchor ends in "#name"
  std::unordered_map<const Json*, std::string> bases_;  // of the schemas whose address is not the root's
  std::unordered_map<const Json*, std::unordered_map<std::string_view, const Json*>> members_;
};

}  // namespace attn_run::schema
