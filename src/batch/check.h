#pragma once

#include "attn_run/batch/run.h"

namespace attn_run::batch {

// The parts of a result line, found without parsing it. All are empty if it is no such line.
struct LineParts {
  explicit LineParts(std::string_view line);

  bool failed() const { return rest.starts_with(R"(,"error":)"); }

  std::string_view ids;  // all before `check`
  std::string_view check;
  std::string_view request;
  std::string_view model;
  std::string_view settings;
  std::string_view rest;  // all after `check`
};

// Writes the start of each result line, which ties it to its request, the model and the settings:
//   {"id":7,"check":"<request>-<model>-<settings>"
class Checks {
 public:
  // A table holds each id as the text of its cell, and then so do the lines here.
  Checks(const Engine& engine, const Workload& workload, const Options& options, uint64_t model_hash,
         bool for_table = false);

  const Json& settings() const { return settings_; }

  std::string line_start(const Item& item) const;

  // The name of the setting that `line` was written with another value of, if there is just one.
  std::optional<std::string> changed_setting(const LineParts& line) const;

  // Whether that one has a value both in `line` and now.
  bool was_and_is_set(const LineParts& line, const std::string& name) const;

  // Says why `line` does not start as that of `item` would.
  std::string difference(std::string_view line, const Item& item) const;

 private:
  struct Sums {
    uint32_t plain = 0;
    uint32_t weighted = 0;
  };

  Json identify(const Record& record) const;
  std::string request_part(const Item& item, bool marked) const;
  std::string setting_difference(const LineParts& line) const;

  const Workload& workload_;
  bool for_table_;
  Json settings_;
  Sums sums_;
  std::string model_;
  // For the requests of meaning.h. Those with tools are among them, so it holds the template for tools, which
  // the model's hash leaves out.
  std::string mark_;
};

}  // namespace attn_run::batch
