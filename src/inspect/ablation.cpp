#include "attn_run/inspect/ablation.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

// Those of one text, or of all so far. Each text has its own, so that batching changes no rounding.
struct OutputSums final : Hook {
  struct Sum {
    std::vector<double> columns;
    size_t rows = 0;
  };

  explicit OutputSums(Range stack_layers) : layers(stack_layers) {}

  bool wants(Site site, size_t layer) const override {
    return (site == Site::z || site == Site::mlp) && layers.contains(layer);
  }
  bool wants_every_row() const override { return true; }

  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override {
    Sum& sum = sums[{site, layer}];
    for (size_t r = 0; r < rows.size(); ++r) {
      if (rows[r].position == sum.rows) add(values[r], 1, sum);  // else it was recomputed
    }
  }

  static void add(const auto& columns, size_t rows, Sum& sum) {
    sum.columns.resize(columns.size());
    for (size_t i = 0; i < columns.size(); ++i) sum.columns[i] += columns[i];
    sum.rows += rows;
  }

  Range layers;
  std::map<std::pair<Site, size_t>, Sum> sums;
};

}  // namespace

MeanOutputs measure_means(const Weights& weights, Range layers, std::span<const std::vector<TokenId>> texts,
                          const RunnerOptions& options, const Progress& progress) {
  constexpr size_t texts_at_once = 32;
  Runner runner(weights, options);
  OutputSums total(layers);
  MeanOutputs means;
  for (size_t first = 0; first < texts.size(); first += texts_at_once) {
    progress("baseline", first, texts.size());
    const auto job = std::make_shared<Job>();
    std::vector<std::shared_ptr<OutputSums>> readers;
    for (const auto& text : texts.subspan(first, std::min(texts_at_once, texts.size() - first))) {
      job->add(text, Hooks{.reader = readers.emplace_back(std::make_shared<OutputSums>(layers))});
      means.texts_hash = hash_bytes(std::as_bytes(std::span(text)), means.texts_hash);
    }
    runner.submit(job);
    runner.finish(*job);
    job->check();
    for (const auto& reader : readers) {
      for (const auto& [place, sum] : reader->sums) OutputSums::add(sum.columns, sum.rows, total.sums[place]);
    }
  }
  progress("baseline", texts.size(), texts.size());
  for (const auto& [place, sum] : total.sums) {
    for (const double column : sum.columns)
      means.rows[place].push_back(static_cast<float>(column / static_cast<double>(sum.rows)));
  }
  return means;
}

Ablation::Ablation(HeadSet heads, const Config& config)
    : heads_(std::move(heads)), ffns_(config.layers()), head_width_(config.attention.head_width()) {}

Ablation::Ablation(std::string_view parts, const Config& config, AttentionKind kind)
    : Ablation(HeadSet(config.layers()), config) {
  constexpr std::string_view ffn_suffix = ".mlp";
  const Range layers = layers_of(config, kind);
  first_layer_ = layers.begin;
  head_site_ = kind == AttentionKind::cross ? Site::cross_z : Site::z;
  std::vector<std::string_view> heads;
  for (const std::string_view item : list_items(parts)) {
    if (!lower_case(item).ends_with(ffn_suffix)) {
      heads.push_back(item);
      continue;
    }
    const auto named = parse_range(item.substr(0, item.size() - ffn_suffix.size()), layers.size());
    if (!named || named->end > layers.size())
      fail_usage("there is no FFN {}: they are 0.mlp to {}.mlp", printable(item), layers.size() - 1);
    for (const size_t layer : named->indices()) ffns_[first_layer_ + layer] = true;
  }
  if (!heads.empty()) heads_ = parse_head_set(fmt::format("{}", fmt::join(heads, ",")), config, kind);
}

std::string Ablation::names() const {
  std::vector<std::string> parts;
  for (size_t layer = first_layer_; layer < heads_.size(); ++layer) {
    for (const size_t head : heads_[layer]) parts.push_back(fmt::format("{}.{}", layer - first_layer_, head));
    if (ffns_[layer]) parts.push_back(fmt::format("{}.mlp", layer - first_layer_));
  }
  return fmt::format("{}", fmt::join(parts, ","));
}

bool Ablation::wants(Site site, size_t layer) const {
  return site == Site::mlp ? ffns_[layer] : site == head_site_ && !heads_[layer].empty();
}

void Ablation::visit(Site site, size_t layer, std::span<const Row> /*rows*/, Rows values) {
  const float* mean = means ? means->rows.at({site, layer}).data() : nullptr;
  const auto replace = [&](size_t first, size_t count) {
    for (size_t r = 0; r < values.rows; ++r)
      mean != nullptr ? std::copy_n(mean + first, count, &values[r][first])
                      : std::fill_n(&values[r][first], count, 0.F);
  };
  if (site == Site::mlp) return replace(0, values.columns);
  for (const size_t head : heads_[layer]) replace(head * head_width_, head_width_);
}

}  // namespace attn_run
