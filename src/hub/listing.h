// The files of one commit. A commit never changes, so one listing answers for all of its files, for good.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "attn_run/base/json.h"

namespace attn_run::hub {

class Listing {
 public:
  // From the Hub's `tree` API, and from huggingface_hub's cache of it. Nothing if the text has another form.
  static std::optional<Listing> from_reply(std::string_view text);
  static std::optional<Listing> from_cache(std::string_view text);

  std::string for_cache() const;

  bool has(std::string_view file) const { return files_.contains(file); }

 private:
  explicit Listing(Json files) : files_(std::move(files)) {}

  Json files_;  // by path
};

}  // namespace attn_run::hub
