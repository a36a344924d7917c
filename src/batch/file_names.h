#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>

#include "attn_run/base/json.h"

namespace attn_run::batch {

// Gives each request a name that stays one file in one folder, even where letter case does not count.
class FileNames {
 public:
  // The id itself if it is safe and new; else a cleaned copy and "~<number>".
  std::string claim(const Json& id, uint64_t number);

  static bool could_have_made(std::string_view name);

  // For one of a request's several answers.
  static std::string of_sample(const std::string& name, size_t sample) {
    return name + "~s" + std::to_string(sample);
  }

 private:
  std::unordered_set<uint64_t> taken_;  // hashes of the folded names
};

}  // namespace attn_run::batch
