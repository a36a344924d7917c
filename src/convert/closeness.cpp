#include "closeness.h"

#include <algorithm>
#include <numeric>

#include "attn_run/base/error.h"
#include "attn_run/generate/logits.h"

namespace attn_run {
namespace {

using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Vector sum_of_rows(ConstRows rows) {
  Vector sums(rows.columns);
  for (size_t r = 0; r < rows.rows; ++r) std::ranges::transform(sums, rows[r], sums.begin(), std::plus<>());
  return sums;
}

// Of length 1, unless it is 0.
Vector normalized(Vector values) {
  const double length = std::sqrt(dot(values, values));
  if (!std::isfinite(length)) fail("its states are not finite: the model is damaged");
  for (double& value : values) value = length > 0 ? value / length : 0;
  return values;
}

Vector centred(Vector values) {
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
  for (double& value : values) value -= mean;
  return values;
}

}  // namespace

Measure measure_of(const Config& config) {
  if (config.head == Head::none) return Measure::cosine;
  return config.outputs() == 1 ? Measure::correlation : Measure::kl;
}

Pooling pooling_of(const Model& model) {
  if (measure_of(model.config()) != Measure::cosine) return Pooling::mean;
  try {
    return read_pipeline(model, TextTask::embed).pooling.front();
  } catch (const Error&) {
    return Pooling::mean;  // `embed` refuses the model, but its states can still be looked at
  }
}

Closeness::Closeness(Replay& original, Replay& other, const Compute& compute, Pooling pooling) {
  const Measure measure = measure_of(original.config());
  if (measure == Measure::cosine) {
    compare_states(original, other, pooling);
    return;
  }
  std::vector<size_t> tokens;
  std::vector<size_t> positions;
  size_t start = 0;
  for (const Text& text : original.texts()) {
    for (const size_t position : text.judged) tokens.push_back(start + position);
    positions.insert(positions.end(), text.judged.begin(), text.judged.end());
    start += text.tokens.size();
  }
  constexpr size_t logit_rows = 96;  // at a time
  differences_.resize(tokens.size());
  Vector true_scores(tokens.size());
  Vector scores(tokens.size());
  for (size_t first = 0; first < tokens.size(); first += logit_rows) {
    const auto some = std::span(tokens).subspan(first, std::min(logit_rows, tokens.size() - first));
    const ConstRows truth = original.logits(some);
    const ConstRows logits = other.logits(some);
    parallel_for(compute.threads, some.size(), [&](size_t r) {
      for (const ConstRows rows : {truth, logits})
        check_logits(*compute.kernels, rows[r], positions[first + r]);
      differences_[first + r] = compare_logits(*compute.kernels, original.config().head, truth[r], logits[r]);
      true_scores[first + r] = truth[r][0];
      scores[first + r] = logits[r][0];
    });
  }
  if (measure == Measure::correlation) compare_scores(true_scores, scores);
}

// A classifier may be sure of all our texts, which hides any error. So its harm is what the same errors would
// cost a text whose labels are tied.
Closeness::Difference Closeness::compare_logits(const Kernels& kernels, Head head,
                                                std::span<const float> truth, std::span<const float> logits) {
  Difference difference{kl_divergence(kernels, truth, logits)};
  difference.same_top = best_token(kernels, truth) == best_token(kernels, logits);
  if (head == Head::labels) {
    std::vector<float> errors(truth.size());
    std::ranges::transform(logits, truth, errors.begin(), std::minus<>());
    difference.harm = kl_divergence(kernels, std::vector<float>(truth.size()), errors);
  }
  return difference;
}

// Between vectors of length 1, 1 less the cosine is half the squared distance.
void Closeness::compare_states(const Replay& original, const Replay& other, Pooling pooling) {
  size_t start = 0;
  for (const Text& text : original.texts()) {
    Range rows{start, start + text.tokens.size()};
    start = rows.end;
    if (pooling == Pooling::first) rows.end = rows.begin + 1;
    if (pooling == Pooling::last) rows.begin = rows.end - 1;
    Vector gap = normalized(sum_of_rows(original.states().slice(rows)));
    std::ranges::transform(gap, normalized(sum_of_rows(other.states().slice(rows))), gap.begin(),
                           std::minus<>());
    differences_.push_back({dot(gap, gap) / 2});
  }
}

// The correlation is the cosine of the centred scores, so each text has a share in that squared distance.
void Closeness::compare_scores(const Vector& truth, const Vector& scores) {
  const Vector first = normalized(centred(truth));
  const Vector second = normalized(centred(scores));
  for (size_t i = 0; i < first.size(); ++i) {
    const double gap = first[i] - second[i];
    differences_[i] = {gap * gap / 2 * static_cast<double>(first.size())};
  }
}

double Closeness::distance() const {
  double sum = 0;
  for (const Difference& difference : differences_) sum += difference.distance;
  return sum / static_cast<double>(differences_.size());
}

double Closeness::harm(double cap) const {
  double sum = 0;
  for (const Difference& difference : differences_) sum += std::min(difference.harm, cap);
  return sum / static_cast<double>(differences_.size());
}

double Closeness::same_top() const {
  return static_cast<double>(std::ranges::count_if(differences_, &Difference::same_top)) /
         static_cast<double>(differences_.size());
}

}  // namespace attn_run
