#include "file_names.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/utf8.h"

namespace attn_run::batch {
namespace {

constexpr size_t longest_name = 100;  // bytes

// No cleaned name has a "~", so what follows one can never make another request's name.
std::string cleaned(std::string_view id) {
  const std::string start = printable(id.substr(0, valid_utf8_prefix(id.substr(0, longest_name))));
  std::string name = start.substr(0, valid_utf8_prefix(std::string_view(start).substr(0, longest_name)));
  for (char& byte : name) {
    if (std::string_view("/\\:*?\"<>|~").find(byte) != std::string_view::npos) byte = '_';
  }
  if (name.empty()) return "_";
  if (name.front() == '.' || name.front() == '-' || name.front() == ' ') name.front() = '_';
  if (name.back() == '.' || name.back() == ' ') name.back() = '_';
  return name;
}

std::string folded(const std::string& name) {
  const std::unique_ptr<uint8_t, decltype(&std::free)> text(
      utf8proc_NFKC_Casefold(reinterpret_cast<const uint8_t*>(name.c_str())), &std::free);
  if (!text) throw std::bad_alloc();
  return reinterpret_cast<const char*>(text.get());
}

}  // namespace

std::string FileNames::claim(const Json& id, uint64_t number) {
  const std::string text = id.is_string() ? id.get<std::string>() : dump_json(id);
  const std::string name = cleaned(text);
  const std::string key = folded(name);
  // The JSON of "a.npy" would be the header of the array of "a".
  const bool safe = name == text && !key.ends_with(".npy");
  return safe && taken_.insert(hash_text(key)).second ? name : fmt::format("{}~{}", name, number);
}

bool FileNames::could_have_made(std::string_view name) {
  const size_t mark = std::min(name.find('~'), name.size());
  return cleaned(name.substr(0, mark)) == name.substr(0, mark) &&
         name.find_first_not_of("~0123456789", mark) == name.npos;
}

}  // namespace attn_run::batch
