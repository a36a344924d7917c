#include "attn_run/generate/scoring.h"

#include <algorithm>
#include <numeric>

#include "attn_run/base/math.h"
#include "attn_run/generate/logits.h"

namespace attn_run {
namespace {

double sum_of(std::span<const double> values) { return std::accumulate(values.begin(), values.end(), 0.0); }

bool begins(const Scoring& start, const Scoring& whole) {
  return std::ranges::mismatch(start.targets(), whole.targets()).in1 == start.targets().end();
}

// A sequence that leaves each step's logits where the decoder put them, for someone else to read.
class Reference final : public Sequence {
 public:
  explicit Reference(const Scoring& twin) : Sequence(twin.tokens) {
    logit_rows = twin.logit_rows;
    shares_pages = false;
  }

  void read(size_t position, Rows logits, const Compute& compute) override {
    for (size_t i = 0; i < logits.rows; ++i) check_logits(*compute.kernels, logits[i], position + i);
    first_ = position - logit_rows.begin;
    latest_ = logits;
  }

  std::span<const float> row(size_t index) const { return latest_[index - first_]; }

 private:
  size_t first_ = 0;
  Rows latest_;
};

// Scores one window. With a reference, both take the same rows in each step, and the reference goes first.
class WindowScoring final : public Scoring {
 public:
  WindowScoring(std::span<const TokenId> window, size_t first)
      : Scoring({window.begin(), window.end()}, first) {
    shares_pages = false;
  }

  void compare_with(const Reference& twin) {
    reference = &twin;
    divergences.resize(logprobs().size());
    same_top.resize(logprobs().size());
  }

  const Reference* reference = nullptr;
  std::vector<double> divergences;
  std::vector<double> same_top;

 private:
  void observe(size_t index, std::span<const float> logits, const Kernels& kernels) override {
    if (reference == nullptr) return;
    const std::span<const float> truth = reference->row(index);
    divergences[index] = kl_divergence(kernels, truth, logits);
    same_top[index] = best_token(kernels, truth) == best_token(kernels, logits) ? 1 : 0;
  }
};

std::vector<Range> cut_into_windows(size_t tokens, const Windows& windows) {
  std::vector<Range> cuts;
  for (size_t begin = 0; begin + 1 < tokens && cuts.size() != windows.most; begin += windows.stride) {
    cuts.push_back({begin, std::min(begin + windows.size, tokens)});
    if (cuts.back().end == tokens) break;
  }
  return cuts;
}

}  // namespace

Scoring::Scoring(std::vector<TokenId> text, size_t first, Hooks own)
    : Sequence(std::move(text), std::move(own)),
      first_(first),
      targets_(tokens.begin() + static_cast<ptrdiff_t>(first), tokens.end()),
      logprobs_(targets_.size()),
      was_best_(targets_.size()) {
  tokens.pop_back();
  logit_rows = {first - 1, tokens.size()};
}

void Scoring::read(size_t position, Rows logits, const Compute& compute) {
  const Kernels& kernels = *compute.kernels;
  parallel_for(compute.threads, logits.rows, [&](size_t i) {
    check_logits(kernels, logits[i], position + i);
    const size_t index = position + i + 1 - first_;
    logprobs_[index] = logits[i][targets_[index]] - log_normalizer(kernels, logits[i]);
    was_best_[index] = best_token(kernels, logits[i]) == targets_[index] ? 1 : 0;
    observe(index, logits[i], kernels);
  });
  logit_rows.begin = position + logits.rows;
}

double Scoring::logprob() const { return sum_of(logprobs_); }

bool Scoring::greedy() const { return std::ranges::count(was_best_, 0) == 0; }

std::vector<double> choice_logprobs(std::span<const Scoring* const> choices) {
  // In this order, each choice comes just before all those that it begins.
  std::vector<size_t> order(choices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](size_t index) -> const auto& { return choices[index]->targets(); });

  std::vector<double> logprobs(choices.size());
  for (auto at = order.begin(); at != order.end(); ++at) {
    const Scoring& choice = *choices[*at];
    const size_t length = choice.targets().size();
    double goes_on = 0;                // the chance that a longer choice follows, given this one
    const Scoring* counted = nullptr;  // the latest of those; it holds the ones that it begins in turn
    for (auto next = at + 1; next != order.end() && begins(choice, *choices[*next]); ++next) {
      const Scoring& longer = *choices[*next];
      if (longer.targets().size() == length || (counted != nullptr && begins(*counted, longer))) continue;
      goes_on += math::exp(sum_of(std::span(longer.logprobs()).subspan(length)));
      counted = &longer;
    }
    logprobs[*at] = choice.logprob();
    // The softmax is summed in f32, so it cannot tell a smaller remainder from none.
    if (counted != nullptr) logprobs[*at] += math::log(std::max(1 - goes_on, 0x1p-24));
  }
  return logprobs;
}

TextScore score_text(const Weights& weights, const Weights* reference, std::span<const TokenId> text,
                     const Windows& windows, const RunnerOptions& options, const Progress& progress) {
  RunnerOptions one_at_a_time = options;
  one_at_a_time.batch_size = 1;
  Runner runner(weights, one_at_a_time);
  one_at_a_time.hook = nullptr;
  std::optional<Runner> reference_runner;
  if (reference != nullptr) reference_runner.emplace(*reference, one_at_a_time);

  const std::vector<Range> cuts = cut_into_windows(text.size(), windows);
  TextScore score;
  double logprob = 0;
  size_t in_second_halves = 0;
  for (const Range cut : cuts) {
    const size_t first = std::max(cut.begin + 1, score.tokens) - cut.begin;
    const auto job = std::make_shared<Job>();
    const auto twin = std::make_shared<Job>();
    WindowScoring& window = job->add<WindowScoring>(text.subspan(cut.begin, cut.size()), first);
    runner.submit(job);
    if (reference_runner) {
      window.compare_with(twin->add<Reference>(window));
      reference_runner->submit(twin);
    }
    while (!job->done()) {
      if (reference_runner && reference_runner->step()) twin->check();
      runner.step();
    }
    job->check();

    logprob += window.logprob();
    score.tokens = cut.end;
    score.scored += window.logprobs().size();
    const auto second_half =
        std::span(window.divergences).last(std::min(window.divergences.size(), cut.size() / 2));
    in_second_halves += second_half.size();
    score.kl += sum_of(window.divergences);
    score.kl_second_half += sum_of(second_half);
    score.same_top += sum_of(window.same_top);
    progress("Scoring", score.tokens, cuts.back().end);
  }
  const auto scored = static_cast<double>(score.scored);
  score.perplexity = math::exp(-logprob / scored);
  score.kl /= scored;
  score.kl_second_half /= static_cast<double>(std::max<size_t>(in_second_halves, 1));
  score.same_top /= scored;
  return score;
}

}  // namespace attn_run
