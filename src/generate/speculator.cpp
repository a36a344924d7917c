#include "speculator.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "attn_run/base/math.h"
#include "attn_run/generate/logits.h"

namespace attn_run {
namespace {

static_assert(2 * DraftPolicy::most_sequences == Runner::max_guesses + 1);

double layer_bytes(const Weights& weights) {
  size_t bytes = 0;
  for (const Layer& layer : weights.layers) bytes += layer.bytes();
  return static_cast<double>(bytes);
}

// No guess may make the sequence long, which would change the rows before it.
void append_guesses(Sequence& sequence, std::span<const TokenId> guesses, size_t short_length) {
  if (sequence.tokens.size() <= short_length)
    guesses = guesses.first(std::min(guesses.size(), short_length - sequence.tokens.size()));
  if (guesses.empty()) return;
  sequence.tokens.insert(sequence.tokens.end(), guesses.begin(), guesses.end());
  sequence.logit_rows.end = sequence.tokens.size();
}

}  // namespace

// The draft model's continuation of one sequence. Each round is a new one, and finds the keys and values of
// the last in the draft runner's prefix cache. It picks tokens with the real sequence's sampler, and so with
// the same noise.
class Speculator::Guesses final : public Sequence {
 public:
  Guesses(const Speculator& owner, Sequence& target, const Drafting& drafting, size_t sequences, size_t most)
      : Sequence({target.tokens.data() + drafting.read.begin, target.tokens.data() + target.tokens.size()}),
        real(target),
        start(target.tokens.size()),
        owner_(owner),
        sampler_(drafting.sampler),
        sequences_(sequences),
        most_(std::min(most, drafting.room)) {
    // Only the padding of a vocabulary can differ.
    for (TokenId& token : tokens) token = token < owner.draft_vocabulary_ ? token : 0;
    logit_rows = {tokens.size() - 1, tokens.size()};
  }

  Sequence& real;
  size_t start;  // where the guesses go in it
  std::vector<TokenId> picked;
  std::vector<double> confidences;
  size_t offered = 0;  // the first so many are worth checking

 private:
  void read(size_t position, Rows logits, const Compute& compute) override {
    const DraftPolicy& policy = *owner_.policy_;
    check_logits(*compute.kernels, logits[0], position);
    std::vector<float> row(padded(owner_.vocabulary_), -INFINITY);
    std::copy_n(logits[0].begin(), std::min(logits.columns, owner_.vocabulary_), row.begin());
    const TokenId token =
        sampler_.pick(*compute.kernels, {row.data(), owner_.vocabulary_}, start + picked.size() - 1);
    if (token >= logits.columns) return;
    picked.push_back(token);
    confidences.push_back(math::exp(logits[0][token] - log_normalizer(*compute.kernels, logits[0])));
    chance_ *= policy.chance(confidences.back());
    if (!policy.is_worth_a_row(sequences_, chance_)) return;
    if (++offered == most_ || !policy.is_worth_another_guess(sequences_, chance_)) return;
    sampler_.accept(token);
    tokens.push_back(token);
    logit_rows = {tokens.size() - 1, tokens.size()};
  }

  const Speculator& owner_;
  Sampler sampler_;
  size_t sequences_;
  size_t most_;
  double chance_ = 1;  // that all so far are right
};

Speculator::Speculator(const Weights& weights, const RunnerOptions& options, size_t pages)
    // Arithmetic on bytes is the faster, so more of it hides behind the wait for memory.
    : most_rows_((Runner::max_guesses + 1) / (is_quantized(weights.head.format) ? 1 : 2)),
      vocabulary_(weights.config.vocabulary),
      short_length_(weights.config.short_length()),
      clock_(options.clock) {
  // A wrong guess would stay in a state.
  if (weights.config.has_state()) most_rows_ = 0;
  if (!options.draft) return;
  if (weights.config.has_state() || options.draft->config.has_state())
    fail("guesses cannot be taken back in a model whose layers carry a state. Leave out `draft_model`.");
  const Config& config = options.draft->config;
  draft_vocabulary_ = config.vocabulary;
  draft_context_ = config.context;
  draft_runner_.emplace(*options.draft,
                        RunnerOptions{.compute = {options.compute.threads, options.compute.kernels},
                                      .batch_size = DraftPolicy::most_sequences,
                                      .cache_bytes = pages * config.attention.page_bytes()});
  policy_.emplace(layer_bytes(*options.draft) / layer_bytes(weights));
}

Speculator::~Speculator() = default;

void Speculator::guess(std::span<Sequence* const> sequences) {
  constexpr size_t convincing_lookup = 5;
  if (sequences.empty() || 2 * sequences.size() > most_rows_) return;
  const size_t most = most_rows_ / sequences.size() - 1;
  std::vector<std::vector<TokenId>> found;
  bool is_copying = false;
  for (Sequence* sequence : sequences) {
    Drafting* drafting = sequence->drafting();
    found.push_back(drafting != nullptr
                        ? drafting->lookup.guess(sequence->tokens, std::min(most, drafting->room))
                        : std::vector<TokenId>());
    is_copying = is_copying || found.back().size() >= std::min(most, convincing_lookup);
  }
  try {
    if (policy_ && !is_copying) ask_draft_model(sequences, most);
  } catch (const std::exception& error) {
    spdlog::warn("going on without the draft model: {}", error.what());
    guesses_.clear();
    draft_runner_.reset();
    policy_.reset();
  }
  for (const Guesses* guesses : guesses_) {
    append_guesses(guesses->real, std::span(guesses->picked).first(guesses->offered), short_length_);
    step_->guesses += guesses->offered;
  }
  for (size_t i = 0; i < sequences.size() && guesses_.empty(); ++i)
    append_guesses(*sequences[i], found[i], short_length_);
}

// Of a long text, the draft model reads as much of the end as the policy allows, if that is enough to go on.
bool Speculator::place_window(Drafting& drafting, size_t length, size_t sequences) const {
  constexpr size_t least_context = 64;
  const size_t allowed = policy_->allowance(sequences, drafting.room);
  if (length - drafting.read.end <= allowed && length - drafting.read.begin + most_rows_ <= draft_context_)
    return true;
  const size_t window = std::min({length, allowed, draft_context_ / 2});
  if (window < std::min(length, least_context) || window + most_rows_ > draft_context_) return false;
  drafting.read = {length - window, length - window};
  return true;
}

void Speculator::ask_draft_model(std::span<Sequence* const> sequences, size_t most) {
  const double started = clock_();
  step_ = {.sequences = sequences.size()};
  round_ = std::make_shared<Job>();
  bool catches_up = false;  // in its first step, whose time then says nothing about a guess's
  for (Sequence* sequence : sequences) {
    Drafting* drafting = sequence->drafting();
    const size_t length = sequence->tokens.size();
    if (drafting == nullptr || drafting->room == 0 || !place_window(*drafting, length, sequences.size()))
      continue;
    catches_up = catches_up || drafting->read.size() == 0 || length - drafting->read.end > most + 1;
    drafting->read.end = length;
    guesses_.push_back(&round_->add<Guesses>(*this, *sequence, *drafting, sequences.size(), most));
  }
  if (guesses_.empty()) return;
  draft_runner_->submit(round_);
  for (double before = clock_(); draft_runner_->step(); before = clock_()) {
    if (!std::exchange(catches_up, false)) policy_->note_draft_step(clock_() - before);
  }
  step_->draft_seconds = clock_() - started;
}

void Speculator::learn(size_t rows, double seconds) {
  if (!policy_) return;
  for (const Guesses* guesses : guesses_) {
    const std::span<const TokenId> text = guesses->real.tokens;
    const size_t right = common_prefix(guesses->picked, text.subspan(std::min(guesses->start, text.size())));
    step_->right += std::min(right, guesses->offered);
    // The step also gave the token after the guesses that it kept, unless the text has ended.
    for (size_t i = 0; i < std::min(right + 1, guesses->picked.size()) && guesses->start + i < text.size();
         ++i)
      policy_->note_guess(guesses->confidences[i], i < right);
  }
  if (step_ && rows == step_->sequences + step_->guesses) {
    step_->seconds = seconds;
    policy_->note_step(*step_);
  } else {
    policy_->note_other_step(rows, seconds);
  }
  step_.reset();
  guesses_.clear();
  round_.reset();
}

}  // namespace attn_run
