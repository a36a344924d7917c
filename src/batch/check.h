#pragma once

#include "attn_run/batch/run.h"

namespace attn_run::batch {

// Writes the start of each result line, which ties it to its request, the model and the settings:
//   {"id":7,"check":"<request>-<model>-<settings>"
class Checks {
 public:
  Checks(const Workload& workload, const Options& options);

  const Json& settings() const { return settings_; }

  std::string line_start(const Item& item) const;

  // Says why `line` does not start as that of `item` would.
  std::string difference(std::string_view line, const Item& item) const;

 private:
  // Two sums over the hashes of the settings, the second weighted by name. If only one setting differs
  // between two runs, the changes in the two sums give its weight, and so its name.
  struct Sums {
    uint32_t plain = 0;
    uint32_t weighted = 0;
  };

  std::string changed_setting(Sums other) const;

  const Workload& workload_;
  Json settings_;
  Sums sums_;
  std::string model_;
};

}  // namespace attn_run::batch
