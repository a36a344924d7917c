// A patch can change only the layers from its own on, and only the positions from the prompts' first
// difference on. So each pair is run whole once, and each cell reruns just that corner.
#include "attn_run/inspect/patching.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "attn_run/attention/page_tables.h"
#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/generate/hook_chain.h"

namespace attn_run {
namespace {

// The cache that cells may fill to run together.
constexpr size_t batch_cache_bytes = size_t{256} << 20;

size_t first_difference(const PatchPair& pair) {
  return static_cast<size_t>(std::ranges::mismatch(pair.clean, pair.corrupt).in1 - pair.clean.begin());
}

// The heads or positions whose patch can have an effect.
Range live_cells(const Config& config, const PatchSite& site, const PatchPair& pair) {
  const Range changed{first_difference(pair), pair.clean.size()};
  return site.by_head() && changed.size() > 0 ? Range{0, config.attention.heads} : changed;
}

void add_rows(uint32_t sequence, std::span<const TokenId> tokens, Range positions, const PageId* pages,
              std::vector<Row>& rows) {
  for (const size_t position : positions.indices()) {
    rows.push_back(
        {sequence, static_cast<uint32_t>(position), tokens[position], position + 1 == tokens.size(), pages});
  }
}

double logit_gap(std::span<const float> logits, const PatchPair& pair) {
  const double gap = double{logits[pair.answer]} - logits[pair.wrong];
  if (!std::isfinite(gap)) fail("a logit is not finite: the weights are damaged, or they overflow f32");
  return gap;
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
// many rows in a step. If heads are patched, a third run takes its q, k and v from the other two.
struct Baseline final : Hook {
  enum Run : uint32_t { clean, corrupt, mixed, most_runs };

  Baseline(const Config& config, const PatchSite& patch_site, const PatchPair& patch_pair)
      : site(patch_site),
        pair(patch_pair),
        changed{first_difference(pair), pair.clean.size()},
        stream(config.layers(), changed, config.width),
        patches(config.layers(), changed, site.by_head() ? config.query_width() : config.width) {}

  uint32_t runs() const { return site.by_head() ? most_runs : mixed; }

  bool wants(Site at, size_t /*layer*/) const override {
    return at == Site::resid || at == site.written || (site.by_head() && is_mixed(at));
  }

  void visit(Site at, size_t layer, std::span<const Row> rows, Rows values) override {
    if (is_mixed(at)) return mix(at, values);
    for (size_t r = 0; r < rows.size(); ++r) {
      const Row& row = rows[r];
      if (!changed.contains(row.position)) continue;
      if (at == Site::resid && row.sequence == corrupt)
        std::ranges::copy(values[r], stream.at(layer, row.position).begin());
      if (at == site.written && row.sequence == (site.by_head() ? mixed : clean))
        std::ranges::copy(values[r], patches.at(layer, row.position).begin());
    }
  }

  static bool is_mixed(Site at) { return at == Site::q || at == Site::k || at == Site::v; }

  void mix(Site at, Rows values) const {
    const bool from_clean = at == Site::q ? site.clean_q : at == Site::k ? site.clean_k : site.clean_v;
    const size_t count = values.rows / most_runs;
    for (size_t r = 0; r < count; ++r)
      std::ranges::copy(values[(from_clean ? clean : corrupt) * count + r],
                        values[mixed * count + r].begin());
  }

  const PatchSite& site;
  const PatchPair& pair;
  Range changed;
  Trace stream;   // the corrupt run's residual stream
  Trace patches;  // what a cell writes
  double corrupt_gap = 0;
};

// One head or position of one pair, to be patched in each layer in turn. Its pages start as a copy of the
// corrupt run's, and each turn rewrites all that an earlier one changed before it reads it.
struct Trial {
  std::shared_ptr<const Baseline> baseline;
  size_t cell = 0;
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
      if (at != site.written) continue;
      const std::span<const float> patch = trial.baseline->patches.at(layer, position);
      if (site.by_head()) {
        std::copy_n(&patch[trial.cell * head_width], head_width, &values[r][trial.cell * head_width]);
      } else if (position == trial.cell) {
        std::ranges::copy(patch, values[r].begin());
      }
    }
  }

  size_t head_width;
  const PatchSite& site;
  std::span<const Trial> trials;
  size_t patched_layer;
};

size_t most_waiting_trials(const Config& config, size_t length) {
  return std::max<size_t>(1,
                          batch_cache_bytes / (divide_up(length, page_size) * config.attention.page_bytes()));
}

// Sums logit gaps over pairs, in their order. The cache holds a baseline's runs, and then the waiting trials.
class Sweep {
 public:
  Sweep(const Weights& weights, const PatchSite& site, size_t longest, const Compute& compute, Hook* hook)
      : config_(weights.config),
        hook_(hook),
        tables_(Baseline::most_runs + most_waiting_trials(config_, longest), longest),
        decoder_(weights, compute, tables_.total_pages()),
        sums_{.site = site} {
    sums_.effect.assign(config_.layers(),
                        std::vector<double>(site.by_head() ? config_.attention.heads : longest));
  }

  std::shared_ptr<const Baseline> run_baseline(const PatchPair& pair) {
    const auto baseline = std::make_shared<Baseline>(config_, sums_.site, pair);
    HookChain hooks{hook_, baseline.get()};
    const size_t length = pair.clean.size();
    const size_t stride = Decoder::usual_rows / baseline->runs();
    Rows logits;
    for (size_t first = 0; first < length; first += stride) {
      std::vector<Row> rows;
      for (uint32_t run = 0; run < baseline->runs(); ++run) {
        add_rows(run, run == Baseline::clean ? pair.clean : pair.corrupt,
                 {first, std::min(first + stride, length)}, tables_.of(run), rows);
      }
      logits =
          decoder_.run({.rows = rows, .hook = &hooks, .only_logits = std::array{pair.answer, pair.wrong}});
    }
    baseline->corrupt_gap = logit_gap(logits[Baseline::corrupt], pair);
    sums_.clean += logit_gap(logits[Baseline::clean], pair);
    sums_.corrupt += baseline->corrupt_gap;
    ++sums_.pairs;
    return baseline;
  }

  // For the baseline that ran last.
  void add_trial(const std::shared_ptr<const Baseline>& baseline, size_t cell) {
    const PatchPair& pair = baseline->pair;
    const Range positions{sums_.site.by_head() ? baseline->changed.begin : cell, pair.corrupt.size()};
    if (rows_.size() + positions.size() > Decoder::usual_rows || free_table() == tables_.sequences())
      run_trials();
    const PageId* own = tables_.of(free_table());
    for (size_t page = 0; page < divide_up(positions.end, page_size); ++page)
      decoder_.copy_page(tables_.of(Baseline::corrupt)[page], own[page]);
    add_rows(static_cast<uint32_t>(trials_.size()), pair.corrupt, positions, own, rows_);
    for (const TokenId token : {pair.answer, pair.wrong}) {
      if (std::ranges::count(tokens_, token) == 0) tokens_.push_back(token);
    }
    trials_.push_back({baseline, cell});
  }

  PatchEffects finish() {
    run_trials();
    const double span = sums_.clean - sums_.corrupt;
    PatchEffects means = sums_;
    means.clean /= static_cast<double>(means.pairs);
    means.corrupt /= static_cast<double>(means.pairs);
    if (span == 0) {
      fail(
          "the clean and the corrupt prompts have the same mean logit difference, {:.4f}, so a patch has "
          "nothing to restore.\nUse pairs whose clean prompt favours \"answer\" more than the corrupt one "
          "does.",
          means.clean);
    }
    for (std::vector<double>& layer : means.effect) {
      for (double& effect : layer) effect = effect == 0 ? 0 : effect / span;  // never -0
    }
    return means;
  }

 private:
  size_t free_table() const { return Baseline::most_runs + trials_.size(); }

  void run_trials() {
    for (size_t layer = 0; layer < config_.layers(); ++layer) {
      Patcher patcher(config_, sums_.site, trials_, layer);
      HookChain hooks{hook_, &patcher};
      auto trial = trials_.begin();
      for (std::span<const Row> rest = rows_; !rest.empty();) {
        const std::span<const Row> rows = rest.first(std::min(rest.size(), Decoder::usual_rows));
        const Rows logits = decoder_.run({rows, &hooks, {layer, config_.layers()}, tokens_});
        for (size_t r = 0; r < logits.rows; ++r, ++trial) {
          const Baseline& baseline = *trial->baseline;
          sums_.effect[layer][trial->cell] += logit_gap(logits[r], baseline.pair) - baseline.corrupt_gap;
        }
        rest = rest.subspan(rows.size());
      }
    }
    trials_.clear();
    rows_.clear();
    tokens_.clear();
  }

  const Config& config_;
  Hook* hook_;
  PageTables tables_;
  Decoder decoder_;
  PatchEffects sums_;

  std::vector<Trial> trials_;
  std::vector<Row> rows_;        // theirs; a row's `sequence` is the index of its trial
  std::vector<TokenId> tokens_;  // whose logits they need
};

}  // namespace

PatchSite find_patch_site(std::string_view name) {
  const auto site = std::ranges::find(patch_sites, name, &PatchSite::name);
  if (site != patch_sites.end()) return *site;
  fail_usage("expected q, k, v, pattern or z (by head), or resid, attn or mlp (by position), but found '{}'",
             printable(name));
}

PatchEffects sweep_patches(const Weights& weights, std::span<const PatchPair> pairs, const PatchSite& site,
                           const Compute& compute, Hook* hook, const Progress& progress) {
  size_t longest = 0;
  size_t trials = 0;
  for (const PatchPair& pair : pairs) {
    longest = std::max(longest, pair.clean.size());
    trials += live_cells(weights.config, site, pair).size();
  }
  Sweep sweep(weights, site, longest, compute, hook);
  size_t started = 0;
  for (const PatchPair& pair : pairs) {
    const std::shared_ptr<const Baseline> baseline = sweep.run_baseline(pair);
    for (const size_t cell : live_cells(weights.config, site, pair).indices()) {
      progress("patching", started++, trials);
      sweep.add_trial(baseline, cell);
    }
  }
  PatchEffects effects = sweep.finish();
  progress("patching", trials, trials);
  return effects;
}

}  // namespace attn_run
