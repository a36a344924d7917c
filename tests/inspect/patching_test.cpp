#include "attn_run/inspect/patching.h"

#include <cmath>
#include <functional>
#include <map>

#include "attn_run/base/hash.h"
#include "attn_run/inspect/ablation.h"
#include "attn_run/loader/loader.h"
#include "support/catch.h"
#include "support/decoding.h"
#include "support/files.h"
#include "support/mixed_layers.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// A whole run with every logit, which keeps each site's values as they are after `edit`.
struct PlainRun final : Hook {
  using Edit = std::function<void(Site site, size_t layer, size_t position, std::span<float> values)>;

  PlainRun(const Model& model, const PatchPair& pair, const Tokens& tokens, Edit run_edit)
      : edit(std::move(run_edit)) {
    const Values all = logits(model.weights, tokens, {.hook = this});
    const auto last = std::span(all).last(model.config().vocabulary);
    double total = 0;
    for (const float logit : last) total += std::exp(double{logit});
    gap = double{last[pair.answer]} - (pair.wrong ? last[*pair.wrong] : std::log(total));
  }

  bool wants(Site /*site*/, size_t /*layer*/) const override { return true; }

  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override {
    for (size_t r = 0; r < rows.size(); ++r) {
      edit(site, layer, rows[r].position, values[r]);
      kept[{site, layer}].emplace_back(values[r].begin(), values[r].end());
    }
  }

  const Values& at(Site site, size_t layer, size_t position) const {
    return kept.at({site, layer})[position];
  }

  Edit edit;
  std::map<std::pair<Site, size_t>, std::vector<Values>> kept;
  double gap = 0;
};

// Patches a cell the slow way. A head's own z comes from a run in which the whole layer is patched,
// at `position` alone if there is one: that of the key for k and v, and else that of the query.
double plain_effect(const Model& model, const PatchPair& pair, const std::string& name, size_t patched_layer,
                    size_t cell, std::optional<size_t> position = {}) {
  const std::map<std::string, std::vector<Site>> sites_named{
      {"q", {Site::q}}, {"k", {Site::k}},         {"v", {Site::v}},       {"pattern", {Site::q, Site::k}},
      {"z", {Site::z}}, {"resid", {Site::resid}}, {"attn", {Site::attn}}, {"mlp", {Site::mlp}}};
  const bool by_position = name == "resid" || name == "attn" || name == "mlp";
  const bool at_keys = name == "k" || name == "v";
  const auto no_edit = [](Site, size_t, size_t, std::span<float>) {};
  const PlainRun clean(model, pair, pair.clean, no_edit);
  const PlainRun corrupt(model, pair, pair.corrupt, no_edit);
  const PlainRun wide(model, pair, pair.corrupt,
                      [&](Site site, size_t layer, size_t at, std::span<float> values) {
                        if (layer == patched_layer && std::ranges::count(sites_named.at(name), site) > 0 &&
                            (!by_position || at == cell) && (!at_keys || at == position.value_or(at)))
                          std::ranges::copy(clean.at(site, layer, at), values.begin());
                      });
  const size_t width = model.config().attention.head_width();
  const PlainRun one_head(model, pair, pair.corrupt,
                          [&](Site site, size_t layer, size_t at, std::span<float> z) {
                            if (!by_position && layer == patched_layer && site == Site::z &&
                                (at_keys || at == position.value_or(at)))
                              std::copy_n(&wide.at(site, layer, at)[cell * width], width, &z[cell * width]);
                          });
  return ((by_position ? wide : one_head).gap - corrupt.gap) / (clean.gap - corrupt.gap);
}

PatchPair random_pair(size_t length, Range changed, uint64_t seed = 1) {
  PatchPair pair{.answer = static_cast<TokenId>(70 + seed), .wrong = static_cast<TokenId>(300 - seed)};
  for (size_t i = 0; i < length; ++i) {
    pair.clean.push_back(random_bits(seed, i) % 300);
    pair.corrupt.push_back(pair.clean.back() + (changed.contains(i) ? 1 : 0));
  }
  return pair;
}

PatchEffects sweep(const Model& model, const std::vector<PatchPair>& pairs, const std::string& site,
                   size_t threads = 1, Hook* hook = nullptr) {
  return sweep_patches(model.weights, pairs, {find_patch_site(site)}, {.threads = threads}, hook);
}

}  // namespace

TEST_CASE("a sweep gives the very numbers of whole runs, at every site") {
  const std::string name = GENERATE("llama", "gemma3", "gpt_neox", "original");
  const std::string site = GENERATE("q", "k", "v", "pattern", "z", "resid", "attn", "mlp");
  const Model model = load_model(fixture(name));
  const PatchPair pair = random_pair(6, {2, 4});
  const PatchEffects effects = sweep(model, {pair}, site);
  REQUIRE(effects.effect.size() == model.config().layers());
  REQUIRE(effects.effect[0].size() == (effects.grid.site.by_head() ? model.config().attention.heads : 6));
  CHECK(effects.effect[0][2] != 0);
  for (size_t layer = 0; layer < effects.effect.size(); ++layer) {
    for (size_t cell = 0; cell < effects.effect[layer].size(); ++cell) {
      CAPTURE(name, site, layer, cell);
      CHECK(effects.effect[layer][cell] == plain_effect(model, pair, site, layer, cell));
    }
  }
}

TEST_CASE("some heads, a position at a time, give the very numbers of whole runs") {
  const std::string site = GENERATE("q", "k", "v", "pattern", "z");
  const Model model = load_model(fixture("llama"));
  const PatchPair pair = random_pair(6, {2, 4});
  const PatchGrid grid{find_patch_site(site), true, parse_head_set("0.1,1.4,2.1", model.config())};
  const PatchEffects effects = sweep_patches(model.weights, {&pair, 1}, grid, {});
  CHECK(effects.at(0, 1, 3) != 0);
  CHECK(effects.at(1, 1, 3) == 0);
  for (size_t layer = 0; layer < 3; ++layer) {
    for (size_t position = 0; position < 6; ++position) {
      CAPTURE(site, layer, position);
      const size_t head = grid.heads[layer][0];
      CHECK(effects.at(layer, head, position) == plain_effect(model, pair, site, layer, head, position));
    }
  }
}

TEST_CASE("layers with a state, and gated heads, give the very numbers of whole runs") {
  const std::string site = GENERATE("q", "v", "pattern", "z", "resid", "attn");
  Model model = load_model(fixture("llama"));
  model.weights = mixed_layers();
  const PatchPair pair = random_pair(70, {66, 68});
  const PatchEffects effects = sweep(model, {pair}, site);
  const size_t cell = effects.grid.site.by_head() ? 1 : 67;
  CHECK(effects.effect[0][cell] != 0);
  for (size_t layer = 0; layer < 4; ++layer) {
    CAPTURE(site, layer);
    CHECK(effects.grid.has(layer, 1) == (layer % 2 == 0 || !effects.grid.site.by_head()));
    CHECK(effects.effect[layer][cell] == plain_effect(model, pair, site, layer, cell));
  }
  CHECK_THROWS_WITH(parse_head_set("1.0", model.config()), mentions("the layers with attention are 0, 2"));
}

TEST_CASE("without a wrong answer, a sweep measures the answer's log-probability") {
  const Model model = load_model(fixture("gemma3"));
  PatchPair pair = random_pair(6, {2, 4});
  pair.wrong.reset();
  CHECK(sweep(model, {pair}, "z").effect[0][1] == Approx(plain_effect(model, pair, "z", 0, 1)).margin(1e-4));
  CHECK(sweep(model, {pair}, "resid").effect[1][3] ==
        Approx(plain_effect(model, pair, "resid", 1, 3)).margin(1e-4));
}

TEST_CASE("a cell may rerun more rows than a step holds, from the middle of a page") {
  const Model model = load_model(fixture("llama"));
  const PatchPair pair = random_pair(470, {70, 469});
  CHECK(sweep(model, {pair}, "k").effect[1][4] == plain_effect(model, pair, "k", 1, 4));
  const PatchPair late = random_pair(140, {120, 135});
  CHECK(sweep(model, {late}, "resid").effect[1][129] == plain_effect(model, late, "resid", 1, 129));
}

TEST_CASE("effects are ratios of means over pairs of any lengths, on any number of threads") {
  const std::string site = GENERATE("v", "mlp");
  const Model model = load_model(fixture("llama"));
  const std::vector<PatchPair> pairs{random_pair(9, {1, 3}, 1), random_pair(80, {3, 70}, 2),
                                     random_pair(4, {3, 4}, 3), random_pair(30, {0, 30}, 4)};
  const PatchEffects together = sweep(model, pairs, site);
  CHECK(sweep(model, pairs, site, 3).effect == together.effect);

  double clean = 0;
  double corrupt = 0;
  double restored = 0;
  for (const PatchPair& pair : pairs) {
    const PatchEffects alone = sweep(model, {pair}, site);
    clean += alone.clean / 4;
    corrupt += alone.corrupt / 4;
    if (alone.effect[1].size() > 5) restored += alone.effect[1][5] * (alone.clean - alone.corrupt) / 4;
  }
  CHECK(together.clean == Approx(clean));
  CHECK(together.corrupt == Approx(corrupt));
  CHECK(together.effect[1][5] == Approx(restored / (clean - corrupt)));
}

TEST_CASE("patching the only changed token's embedding restores everything") {
  const PatchEffects effects = sweep(load_model(fixture("gpt2")), {random_pair(7, {4, 5})}, "resid");
  CHECK(effects.effect[0] == std::vector<double>{0, 0, 0, 0, 1, 0, 0});
}

TEST_CASE("an ablated head is off in every run of a sweep") {
  const Model model = load_model(fixture("llama"));
  const PatchPair pair = random_pair(8, {2, 5});
  Ablation ablation(parse_head_set("1.3,2.0", model.config()), model.config());
  const PatchEffects effects = sweep(model, {pair}, "pattern", 1, &ablation);
  CHECK(effects.effect[1][3] == 0);
  CHECK(effects.effect[1][4] != 0);

  const size_t width = model.config().attention.head_width();
  const PlainRun clean(model, pair, pair.clean, [&](Site site, size_t layer, size_t, std::span<float> z) {
    if (site == Site::z && layer > 0) std::fill_n(&z[layer == 1 ? 3 * width : 0], width, 0.F);
  });
  CHECK(effects.clean == clean.gap);
  CHECK(sweep(model, {pair}, "resid", 1, &ablation).effect[2][7] !=
        sweep(model, {pair}, "resid").effect[2][7]);
}

TEST_CASE("pairs that do not differ are refused") {
  CHECK_THROWS_WITH(sweep(load_model(fixture("gpt2")), {random_pair(5, {})}, "z"),
                    mentions("nothing to restore"));
}
