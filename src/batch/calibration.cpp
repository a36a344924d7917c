#include "calibration.h"

#include <algorithm>
#include <deque>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/json_object.h"

namespace attn_run::batch {
namespace {

bool has_labels(const Json& means, std::span<const std::string> labels) {
  return means.size() == labels.size() &&
         std::ranges::all_of(labels, [&](const std::string& label) { return means.contains(label); });
}

// Rows are added in the input's order, so the sums are the same bits in any batch.
struct LabelSums {
  void add(std::span<const std::string> labels, const Answer& answer) {
    if (answer.failed() || (rows > 0 && !has_labels(sums, labels))) return;
    for (size_t i = 0; i < labels.size(); ++i)
      sums[labels[i]] = sums.value(labels[i], 0.0) + answer.result().choice_logprobs[i];
    ++rows;
  }

  Json sums = Json::object();
  size_t rows = 0;
};

}  // namespace

Json calibrate(Engine& engine, const Records& rows,
               const std::function<Labelled(const std::shared_ptr<const Record>&)>& plan,
               const std::function<bool()>& go_on) {
  LabelSums found;
  std::string first_error;
  uint64_t hash = 0;
  std::deque<std::pair<std::vector<std::string>, std::shared_ptr<Answer>>> running;
  for (auto row = rows.begin(); row != rows.end() || !running.empty();) {
    for (; row != rows.end() && (running.empty() || engine.wants_jobs()); ++row) {
      hash = random_bits(hash, (*row)->hash);
      try {
        if (!(*row)->row.error.empty()) throw Error((*row)->row.error);
        const Labelled next = plan(*row);
        if (!next.labels.empty()) running.emplace_back(next.labels, engine.submit(next.plan));
      } catch (const Error& error) {
        if (first_error.empty()) first_error = fmt::format(" Line {}: {}", (*row)->row.line, error.what());
      }
    }
    if (running.empty()) break;
    if (!engine.finish(*running.front().second, go_on)) return nullptr;
    found.add(running.front().first, *running.front().second);
    running.pop_front();
  }
  if (!rows.empty() && found.rows < 2) {
    fail_usage("`calibrate` needs two or more rows with the same `choices`, but the first {} have {}.{}",
               with_commas(rows.size()), found.rows, first_error);
  }
  for (Json& sum : found.sums) sum = sum.get<double>() / static_cast<double>(found.rows);
  return {{"rows", fmt::format("{} rows, {:016x}", rows.size(), hash)}, {"means", std::move(found.sums)}};
}

std::vector<double> calibrated_means(const Json& calibration, std::span<const std::string> labels) {
  const JsonObject all = JsonObject(calibration).need_child("means");
  if (!has_labels(all.json(), labels))
    fail("`calibrate` needs the same choices in every row, but {} are not the first row's", excerpt(labels));
  std::vector<double> means;
  for (const std::string& label : labels) means.push_back(all.need<double>(label));
  return means;
}

}  // namespace attn_run::batch
