// A patch can change only the layers from its own on, and only the positions from the prompts' first
// difference on. So each pair is run whole once, and each cell reruns just that corner. A
// recurrent state cannot be taken back to a position, so a model that has one reruns them all.
#include "attn_run/inspect/patching.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>

#include "attn_run/attention/page_tables.h"
#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/hook_chain.h"
#include "attn_run/generate/logits.h"
#include "attn_run/model/cache_size.h"

namespace attn_run {
namespace {

// The cache that cells may fill to run together.
constexpr size_t batch_cache_bytes = size_t{256} << 20;

size_t first_difference(const PatchPair& pair) {
  return static_cast<size_t>(std::ranges::mismatch(pair.clean, pair.corrupt).in1 - pair.clean.begin());
}

// The runs of positions that are patched in turn. Those before the first difference have no effect.
std::vector<Range> live_spans(const PatchGrid& grid, const PatchPair& pair) {
  const Range changed{first_difference(pair), pair.clean.size()};
  if (!grid.by_position() && changed.size() > 0) return {changed};
  std::vector<Range> spans;
  for (const size_t position : changed.indices()) spans.push_back({position, position + 1});
  return spans;
}

// Those that the grid has in any layer. A site that has no heads counts as head 0.
std::vector<size_t> live_heads(const Config& config, const PatchGrid& grid) {
  std::vector<size_t> heads;
  for (size_t head = 0; head < (grid.site.by_head() ? config.attention.heads : 1); ++head) {
    size_t layer = 0;
    while (layer < config.layers() && !grid.has(layer, head)) ++layer;
    if (layer < config.layers()) heads.push_back(head);
  }
  return heads;
}

void add_rows(const Config& config, uint32_t sequence, std::span<const TokenId> tokens, Range positions,
              const PageId* pages, std::vector<Row>& rows) {
  for (const size_t position : positions.indices()) {
    rows.push_back(
        {sequence, static_cast<uint32_t>(position), tokens[position], position + 1 == tokens.size(), pages});
    rows.back().is_long = tokens.size() > config.short_length();
  }
}

double measure(const Kernels& kernels, std::span<const float> logits, const PatchPair& pair) {
  const double value =
      double{logits[pair.answer]} - (pair.wrong ? logits[*pair.wrong] : log_normalizer(kernels, logits));
  if (!std::isfinite(value)) fail("a logit is not finite: the weights are damaged, or they overflow f32");
  return value;
}

// Adds the tokens whose logits measure a pair. None stands for all.
void add_measured_tokens(const PatchPair& pair, std::vector<TokenId>& tokens) {
  if (!pair.wrong) return;
  for (const TokenId token : {pair.answer, *pair.wrong}) {
    if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  }
}

// One site's values in every layer, at some positions.
class Trace {
 public:
  Trace(size_t layers, Range positions, size_t width)
      : positions_(positions),
        columns_(padded(width)),
        memory_(layers * positions.size() * columns_ * sizeof(float)) {}

  std::span<float> at(size_t layer, size_t position) const {
    return memory_.as<float>().subspan((layer * positions_.size() + position - positions_.begin) * columns_,
                                       columns_);
  }

 private:
  Range positions_;
  size_t columns_;
  Buffer memory_;
};

// What a pair's unpatched runs leave for its cells. They go through the decoder side by side, with equally
// many rows in a step. If heads are patched, a third run takes its q, k and v from the other two: outside
// `mixed_positions` from the corrupt one alone.
struct Baseline final : Hook {
  enum Run : uint32_t { clean, corrupt, mixed, most_runs };

  Baseline(const Config& config, const PatchSite& patch_site, const PatchPair& patch_pair, Range mixing)
      : site(patch_site),
        pair(patch_pair),
        changed{config.has_state() ? 0 : first_difference(pair), pair.clean.size()},
        mixed_positions(mixing),
        stream(config.layers(), changed, config.width),
        patches(config.layers(), changed, site.by_head() ? config.query_width() : config.width) {}

  uint32_t runs() const { return site.by_head() ? most_runs : mixed; }

  bool wants(Site at, size_t /*layer*/) const override {
    return at == Site::resid || at == site.written || (site.by_head() && is_mixed(at));
  }

  void visit(Site at, size_t layer, std::span<const Row> rows, Rows values) override {
    if (site.by_head() && is_mixed(at)) mix(at, rows, values);
    for (size_t r = 0; r < rows.size(); ++r) {
      const Row& row = rows[r];
      if (!changed.contains(row.position)) continue;
      if (at == Site::resid && row.sequence == corrupt)
        std::ranges::copy(values[r], stream.at(layer, row.position).begin());
      if (at == site.written && row.sequence == (site.by_head() ? mixed : clean))
        std::ranges::copy(values[r], patches.at(layer, row.position).begin());
    }
  }

  // The stream decides nothing else of z but a gate, which is clean only if all the rest is.
  static bool is_mixed(Site at) {
    return at == Site::resid || at == Site::q || at == Site::k || at == Site::v;
  }

  void mix(Site at, std::span<const Row> rows, Rows values) const {
    const auto allows = [&](Site part, bool is_clean) {
      return is_clean || (at != part && at != Site::resid);
    };
    const bool from_clean =
        allows(Site::q, site.clean_q) && allows(Site::k, site.clean_k) && allows(Site::v, site.clean_v);
    const size_t count = values.rows / most_runs;
    for (size_t r = 0; r < count; ++r) {
      const Run from = from_clean && mixed_positions.contains(rows[r].position) ? clean : corrupt;
      std::ranges::copy(values[from * count + r], values[mixed * count + r].begin());
    }
  }

  const PatchSite& site;
  const PatchPair& pair;
  Range changed;  // what a cell may rerun
  Range mixed_positions;
  Trace stream;   // the corrupt run's residual stream
  Trace patches;  // what a cell writes
  double clean_measure = 0;
  double corrupt_measure = 0;
};

// One cell of one pair, to be patched in each layer in turn. Its pages start as a copy of the
// corrupt run's, and each turn rewrites all that an earlier one changed before it reads it.
struct Trial {
  std::shared_ptr<const Baseline> baseline;
  size_t head = 0;
  Range written;  // the positions
  const PageId* pages = nullptr;
};

// Resumes each trial's corrupt run at one layer, and patches it there.
struct Patcher final : Hook {
  Patcher(const Config& config, const PatchSite& patch_site, std::span<const Trial> batch, size_t at_layer)
      : head_width(config.attention.head_width()), site(patch_site), trials(batch), patched_layer(at_layer) {}

  bool wants(Site at, size_t layer) const override {
    return layer == patched_layer && (at == Site::resid || at == site.written);
  }

  void visit(Site at, size_t layer, std::span<const Row> rows, Rows values) override {
    for (size_t r = 0; r < rows.size(); ++r) {
      const Trial& trial = trials[rows[r].sequence];
      const size_t position = rows[r].position;
      if (at == Site::resid) std::ranges::copy(trial.baseline->stream.at(layer, position), values[r].begin());
      if (at != site.written || !trial.written.contains(position)) continue;
      const std::span<const float> patch = trial.baseline->patches.at(layer, position);
      const size_t count = site.by_head() ? head_width : patch.size();
      std::copy_n(&patch[trial.head * count], count, &values[r][trial.head * count]);
    }
  }

  size_t head_width;
  const PatchSite& site;
  std::span<const Trial> trials;
  size_t patched_layer;
};

size_t most_waiting_trials(const Config& config, size_t length) {
  return std::max<size_t>(1, batch_cache_bytes / bytes_of_pages(config, divide_up(length, page_size)));
}

// Sums measures over pairs, in their order. The cache holds a baseline's runs, and then the waiting trials.
class Sweep {
 public:
  Sweep(const Weights& weights, const PatchGrid& grid, size_t longest, const Compute& compute, Hook* hook)
      : config_(weights.config),
        kernels_(*compute.kernels),
        grid_(grid),
        hook_(hook),
        tables_(Baseline::most_runs + most_waiting_trials(config_, longest), longest),
        decoder_(weights, compute, tables_.total_pages()),
        sums_{.grid = grid,
              .heads = grid.site.by_head() ? config_.attention.heads : 1,
              .positions = grid.by_position() ? longest : 1} {
    sums_.effect.assign(config_.layers(), std::vector<double>(sums_.heads * sums_.positions));
  }

  // Calls `started` before each of its trials.
  void add_pair(const PatchPair& pair, const std::function<void()>& started) {
    const size_t length = pair.clean.size();
    const std::vector<Range> spans = live_spans(grid_, pair);
    // One key's patch reaches all later queries, so each needs a mixed run of its own.
    const bool is_at_keys = grid_.site.is_at_keys() && !spans.empty();
    std::shared_ptr<const Baseline> baseline = run_baseline(pair, is_at_keys ? spans[0] : Range{0, length});
    sums_.clean += baseline->clean_measure;
    sums_.corrupt += baseline->corrupt_measure;
    sums_.has_wrong = pair.wrong.has_value();
    ++sums_.pairs;
    for (const Range span : spans) {
      if (is_at_keys && span.begin != spans[0].begin) baseline = run_baseline(pair, span);
      for (const size_t head : live_heads(config_, grid_)) {
        started();
        add_trial({baseline, head, {span.begin, is_at_keys ? length : span.end}});
      }
    }
  }

  PatchEffects finish() {
    run_trials();
    const double span = sums_.clean - sums_.corrupt;
    PatchEffects means = sums_;
    means.clean /= static_cast<double>(means.pairs);
    means.corrupt /= static_cast<double>(means.pairs);
    if (span == 0) {
      fail(
          "the clean and the corrupt prompts have the same mean {}, {:.4f}, so a patch has nothing to "
          "restore.\nUse pairs whose clean prompt favours \"answer\" more than the corrupt one does.",
          means.measure_name(), means.clean);
    }
    for (std::vector<double>& layer : means.effect) {
      for (double& effect : layer) effect = effect == 0 ? 0 : effect / span;  // never -0
    }
    return means;
  }

 private:
  std::shared_ptr<const Baseline> run_baseline(const PatchPair& pair, Range mixed_positions) {
    const auto baseline = std::make_shared<Baseline>(config_, grid_.site, pair, mixed_positions);
    HookChain hooks{hook_, baseline.get()};
    std::vector<TokenId> tokens;
    add_measured_tokens(pair, tokens);
    const size_t length = pair.clean.size();
    const size_t stride = Decoder::usual_rows / baseline->runs();
    Rows logits;
    for (size_t first = 0; first < length; first += stride) {
      std::vector<Row> rows;
      for (uint32_t run = 0; run < baseline->runs(); ++run) {
        add_rows(config_, run, run == Baseline::clean ? pair.clean : pair.corrupt,
                 {first, std::min(first + stride, length)}, tables_.of(run), rows);
      }
      logits = decoder_.run({.rows = rows, .hook = &hooks, .only_logits = tokens});
    }
    baseline->clean_measure = measure(kernels_, logits[Baseline::clean], pair);
    baseline->corrupt_measure = measure(kernels_, logits[Baseline::corrupt], pair);
    return baseline;
  }

  // For the baseline that ran last.
  void add_trial(Trial trial) {
    const size_t length = trial.baseline->pair.corrupt.size();
    const size_t rows = rerun_positions(trial).size();
    if (waiting_rows_ + rows > Decoder::usual_rows || free_table() == tables_.sequences()) run_trials();
    trial.pages = tables_.of(free_table());
    for (size_t page = 0; page < divide_up(length, page_size); ++page) {
      for (const PagePart part : {PagePart::lasting, PagePart::recent}) {
        decoder_.copy_page(tables_.of(Baseline::corrupt)[page], trial.pages[page],
                           std::min(page_size, length - page * page_size), part);
      }
    }
    waiting_rows_ += rows;
    trials_.push_back(std::move(trial));
  }

  Range rerun_positions(const Trial& trial) const {
    return {config_.has_state() ? 0 : trial.written.begin, trial.baseline->pair.corrupt.size()};
  }

  size_t free_table() const { return Baseline::most_runs + trials_.size(); }

  void run_trials() {
    for (size_t layer = 0; layer < config_.layers(); ++layer) {
      std::vector<Trial> batch;
      std::ranges::copy_if(trials_, std::back_inserter(batch),
                           [&](const Trial& trial) { return grid_.has(layer, trial.head); });
      run_from(layer, batch);
    }
    trials_.clear();
    waiting_rows_ = 0;
  }

  void run_from(size_t layer, std::span<const Trial> batch) {
    std::vector<Row> all_rows;  // a row's `sequence` is the index of its trial
    std::vector<TokenId> tokens;
    for (uint32_t i = 0; i < batch.size(); ++i) {
      const PatchPair& pair = batch[i].baseline->pair;
      add_rows(config_, i, pair.corrupt, rerun_positions(batch[i]), batch[i].pages, all_rows);
      add_measured_tokens(pair, tokens);
    }
    Patcher patcher(config_, grid_.site, batch, layer);
    HookChain hooks{hook_, &patcher};
    auto trial = batch.begin();
    for (std::span<const Row> rest = all_rows; !rest.empty();) {
      const std::span<const Row> rows = rest.first(std::min(rest.size(), Decoder::usual_rows));
      const Rows logits = decoder_.run({rows, &hooks, {layer, config_.layers()}, tokens});
      for (size_t r = 0; r < logits.rows; ++r, ++trial) {
        const Baseline& baseline = *trial->baseline;
        const size_t cell = trial->head * sums_.positions + (grid_.by_position() ? trial->written.begin : 0);
        sums_.effect[layer][cell] += measure(kernels_, logits[r], baseline.pair) - baseline.corrupt_measure;
      }
      rest = rest.subspan(rows.size());
    }
  }

  const Config& config_;
  const Kernels& kernels_;
  const PatchGrid& grid_;
  Hook* hook_;
  PageTables tables_;
  Decoder decoder_;
  PatchEffects sums_;

  std::vector<Trial> trials_;
  size_t waiting_rows_ = 0;  // theirs
};

}  // namespace

PatchSite find_patch_site(std::string_view name) {
  const auto site = std::ranges::find(patch_sites, name, &PatchSite::name);
  if (site != patch_sites.end()) return *site;
  fail_usage("expected q, k, v, pattern or z (by head), or resid, attn or mlp (by position), but found '{}'",
             printable(name));
}

void check_patchable(const Config& config) {
  if (!config.has(Stack::encoder) && config.head == Head::tokens) return;
  fail_usage(
      "patch needs a decoder that predicts tokens, but this {} model {}.\nHooks in Python can patch any "
      "model.",
      config.family, config.has(Stack::encoder) ? "has an encoder" : "predicts none");
}

PatchEffects sweep_patches(const Weights& weights, std::span<const PatchPair> pairs, PatchGrid grid,
                           const Compute& compute, Hook* hook, const Progress& progress) {
  check_patchable(weights.config);
  if (grid.site.by_head() && grid.heads.empty()) grid.heads = parse_head_set("*.*", weights.config);
  size_t longest = 0;
  size_t trials = 0;
  for (const PatchPair& pair : pairs) {
    longest = std::max(longest, pair.clean.size());
    trials += live_spans(grid, pair).size() * live_heads(weights.config, grid).size();
  }
  Sweep sweep(weights, grid, longest, compute, hook);
  size_t started = 0;
  for (const PatchPair& pair : pairs) sweep.add_pair(pair, [&] { progress("patching", started++, trials); });
  PatchEffects effects = sweep.finish();
  progress("patching", trials, trials);
  return effects;
}

}  // namespace attn_run
