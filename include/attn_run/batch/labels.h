// What a run can tell of its labels' worth: how often each won, and how often it was the expected one.
#pragma once

#include <map>

#include "attn_run/batch/workload.h"

namespace attn_run::batch {

// One result's. Both are trimmed, and `expected` is spelled as the choice or answer that it matches.
struct Label {
  std::string answer;
  std::string expected;  // empty if the row has none
  std::vector<std::string> choices;
  std::optional<double> held;  // the probability of all choices together; stored results lack it
};

// Finds the label in a result.
class LabelReader {
 public:
  LabelReader() = default;
  // `fields` are those of the input's rows. A usage error if `expected` is not among them.
  LabelReader(const Workload& workload, const std::string& expected, const std::vector<std::string>& fields);

  // A look that spares parsing most lines of other kinds.
  bool may_have_label(std::string_view line) const {
    return expected_ || line.find(R"(probs":{)") != line.npos;
  }
  std::optional<Label> read(const Json& fields, const Json& result) const;

 private:
  std::optional<std::string> expected_;
  Column answer_{"answer", "text"};
};

class LabelCounts {
 public:
  void add(const Label& label);

  // Lines for a terminal. Hints are included, such as to calibrate.
  std::vector<std::string> summary(bool could_calibrate) const;
  // With a confusion table.
  std::string accuracy() const;

 private:
  size_t place_of(const std::string& name);
  std::string confusion_table() const;

  std::vector<std::string> names_;  // choices first, in their order; past a limit, all others share the last
  std::map<std::string, size_t> places_;
  std::map<size_t, uint64_t> wins_;                          // of choices
  std::map<std::pair<size_t, size_t>, uint64_t> confusion_;  // by what was expected, and what was answered
  uint64_t chosen_ = 0;
  uint64_t judged_ = 0;
  uint64_t unjudged_ = 0;
  uint64_t right_ = 0;
  uint64_t impossible_ = 0;  // rows that expect what is not among their choices
  std::string first_impossible_;
  double held_ = 0;
  uint64_t held_rows_ = 0;
};

}  // namespace attn_run::batch
