#pragma once

#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/json.h"
#include "attn_run/loader/loader.h"
#include "support/decoding.h"
#include "support/files.h"

namespace attn_run::test {

// A fixture's folder, to be changed.
class ModelCopy : public TempFolder {
 public:
  explicit ModelCopy(std::string_view name) { std::filesystem::copy(fixture(name), path()); }

  // Applies a JSON merge patch, in which null removes a key.
  void patch(std::string_view file, std::string_view changes) const {
    Json json = read_json(path() / file);
    json.merge_patch(parse_json(changes));
    write(file, json.dump());
  }

  Model load() const { return load_model(path()); }
};

// Loads a model and runs one token, but passes over an Error from the loader.
inline void run_unless_refused(const std::string& name) {
  try {
    logits(load_model(name).weights, {0});
  } catch (const Error&) {
  }
}

}  // namespace attn_run::test
