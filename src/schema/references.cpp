#include "references.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "attn_run/base/error.h"

namespace attn_run::schema {
namespace {

constexpr size_t max_address_size = 2'000;

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = 0;
    const char* digits = text.data() + at + 1;
    const bool escape = text[at] == '%' && at + 2 < text.size() &&
                        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escape ? static_cast<char>(byte) : text[at];
    if (escape) at += 2;
  }
  return decoded;
}

std::string without_fragment(const std::string& address) { return address.substr(0, address.find('#')); }

// `reference` as seen from `base`, which has no fragment.
std::string joined(const std::string& base, const std::string& reference) {
  const std::string path = without_fragment(reference);
  if (path.empty()) return base + reference;
  if (path.find(':') < path.find('/')) return reference;
  const size_t server = base.find("://");
  const size_t root = server == std::string::npos ? 0 : std::min(base.find('/', server + 3), base.size());
  std::filesystem::path whole = root > 0 && root == base.size() ? "/" : base.substr(root);
  whole.replace_filename(path);
  return base.substr(0, root) + whole.lexically_normal().string() + reference.substr(path.size());
}

const std::string* text_at(const Json& schema, const std::string& keyword) {
  const auto found = schema.find(keyword);
  return found != schema.end() ? found->get_ptr<const std::string*>() : nullptr;
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

}  // namespace

References::References(const Json& root, std::string id_keyword) : id_keyword_(std::move(id_keyword)) {
  if (const std::string* id = text_at(root, id_keyword_)) root_base_ = without_fragment(joined("", *id));
  named_[root_base_] = &root;
  scan(root, root_base_, true);
}

// An object that is no schema maps names to schemas, so its "id" or "enum" is only a name.
void References::scan(const Json& json, std::string base, bool is_schema) {
  if (json.is_array()) {
    for (const Json& item : json) {
      if (item.is_structured()) scan(item, base, true);
    }
    return;
  }
  if (is_schema) {
    const std::string* id = text_at(json, id_keyword_);
    if (id != nullptr && named_.at(root_base_) != &json) {
      std::string address = joined(base, *id);
      if (address.ends_with('#')) address.pop_back();
      base = without_fragment(address);
      named_.emplace(std::move(address), &json);
    }
    if (base.size() > max_address_size) fail("an $id is longer than the limit of {} bytes", max_address_size);
    for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
      if (const std::string* anchor = text_at(json, keyword)) named_.emplace(base + "#" + *anchor, &json);
    }
    if (base != root_base_) bases_[&json] = base;
  }
  for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
    if (!value.is_structured() || (is_schema && is_among(name, {"enum", "const", "default", "examples"})))
      continue;
    const bool holds_names = is_schema && is_among(name, {"properties", "patternProperties", "definitions",
                                                          "$defs", "dependencies", "dependentSchemas"});
    scan(value, base, !holds_names);
  }
}

const Json* References::child(const Json& parent, const std::string& name) {
  if (parent.is_array()) {
    size_t index = parent.size();
    const char* end = name.data() + name.size();
    return std::from_chars(name.data(), end, index).ptr == end && index < parent.size() ? &parent[index]
                                                                                        : nullptr;
  }
  if (!parent.is_object()) return nullptr;
  // Json finds a key in linear time, and $defs may be long.
  const auto [index, added] = members_.try_emplace(&parent);
  if (added) {
    for (const auto& [key, value] : parent.get_ref<const Json::object_t&>())
      index->second.emplace(key, &value);
  }
  const auto found = index->second.find(name);
  return found == index->second.end() ? nullptr : found->second;
}

const Json* References::find(const std::string& address) {
  const std::string document = without_fragment(address);
  const std::string fragment = percent_decoded(address.substr(std::min(document.size() + 1, address.size())));
  const bool is_pointer = fragment.empty() || fragment[0] == '/';
  const auto start = named_.find(is_pointer ? document : address);
  if (start == named_.end()) return nullptr;
  std::vector<std::string> names;
  try {
    for (Json::json_pointer pointer(is_pointer ? fragment : ""); !pointer.empty(); pointer.pop_back())
      names.push_back(pointer.back());
  } catch (const Json::exception&) {
    return nullptr;
  }
  const Json* at = start->second;
  for (auto name = names.rbegin(); at != nullptr && name != names.rend(); ++name) at = child(*at, *name);
  return at;
}

const Json& References::resolve(const Json& from, const std::string& reference) {
  const auto inner = bases_.find(&from);
  const Json* target = inner != bases_.end() ? find(joined(inner->second, reference)) : nullptr;
  // Many schemas give their parts ids as mere labels, and still write paths from the root.
  if (target == nullptr) target = find(joined(root_base_, reference));
  if (target != nullptr) return *target;
  if (reference.starts_with('#')) fail("\"$ref\" is {}, but nothing is at that path", excerpt(reference));
  fail(
      "\"$ref\" is {}, but other files are not read. Copy that schema into $defs, and give a path such as "
      "\"#/$defs/name\"",
      excerpt(reference));
}

}  // namespace attn_run::schema
