// The toy tokenizers of recorded.json.
#pragma once

#include <nlohmann/json.hpp>

#include "attn_run/text/tokenizer.h"
#include "support/files.h"

namespace attn_run {

inline const Json& recorded() {
  static const Json json = read_json(test::source_path("tests/text/recorded.json"));
  return json;
}

inline Json toy_json(const std::string& name) {
  const Json& variant = recorded().at("variants").at(name);
  Json json = recorded().at("bases").at(variant.at("base").get<std::string>());
  json.merge_patch(variant.at("patch"));
  return json;
}

inline Tokenizer load(std::string_view content) {
  const test::TempFolder folder;
  return Tokenizer::from_json(folder.write("tokenizer.json", content));
}

inline Tokenizer toy(const std::string& name, std::string_view patch = "{}") {
  Json json = toy_json(name);
  json.merge_patch(parse_json(patch));
  return load(json.dump());
}

}  // namespace attn_run
