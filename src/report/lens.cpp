#include "attn_run/report/lens.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"
#include "attn_run/base/utf8.h"
#include "attn_run/report/figure.h"
#include "label.h"
#include "text_table.h"

namespace attn_run {
namespace {

constexpr size_t leading_parts = 10;
constexpr size_t most_plotted_tokens = 24;

// In quotes, which show a leading space.
std::string quoted_token(const Tokenizer& tokenizer, TokenId id) {
  const std::string_view bytes = tokenizer.bytes(id);
  const bool starts_word = bytes.starts_with(' ') && bytes.find_first_not_of(' ') != std::string_view::npos;
  return fmt::format("\"{}{}\"", starts_word ? " " : "", make_label(bytes, 14));
}

std::string percent(double logprob) { return format_fixed(100 * math::exp(logprob), 1) + "%"; }

// "logit(" Mary") - logit(" John")"
std::string difference_name(const Lens& lens, const Tokenizer& tokenizer) {
  const auto logit = [&](TokenId id, std::string_view role) {
    return fmt::format("logit({})", lens.prompts > 1 ? std::string(role) : quoted_token(tokenizer, id));
  };
  return fmt::format("{} - {}", logit(lens.first.answer.value_or(0), "answer"),
                     lens.first.wrong ? logit(*lens.first.wrong, "wrong") : "the mean logit");
}

std::string describe_difference(const Lens& lens, const Tokenizer& tokenizer) {
  return fmt::format(
      "{} = {}{}", difference_name(lens, tokenizer), format_fixed(lens.layers.back().difference, 4),
      lens.prompts > 1 ? fmt::format(", as a mean of {} prompts", with_commas(lens.prompts)) : "");
}

bool has_mixers(const Attribution& shares) {
  return std::ranges::any_of(shares.heads, &std::vector<double>::empty);
}

std::string layers_table(const Lens& lens, const Tokenizer& tokenizer) {
  std::vector<Cells> rows{{"layer"}};
  if (lens.first.answer) rows[0].insert(rows[0].end(), {"logprob", "rank", "difference"});
  for (size_t place = 1; place <= lens.layers[0].top.size(); ++place)
    rows[0].push_back(fmt::format("top {}", place));
  for (const Lens::Layer& layer : lens.layers) {
    Cells row{std::to_string(rows.size() - 1)};
    if (lens.first.answer) {
      row.insert(row.end(),
                 {format_fixed(layer.logprob, 2), format_fixed(layer.rank, lens.prompts > 1 ? 1 : 0),
                  format_fixed(layer.difference, 2)});
    }
    for (const auto [id, logprob] : layer.top)
      row.push_back(fmt::format("{} {:>5}", quoted_token(tokenizer, id), percent(logprob)));
    rows.push_back(std::move(row));
  }
  return format_table(rows);
}

// The parts that add the most, beside those that take the most away.
std::string parts_table(const Attribution& shares) {
  std::vector<std::pair<double, std::string>> parts;
  for (size_t layer = 0; layer < shares.mlp.size(); ++layer) {
    for (size_t head = 0; head < shares.heads[layer].size(); ++head)
      parts.emplace_back(shares.heads[layer][head], fmt::format("{}.{}", layer, head));
    parts.emplace_back(shares.mixers[layer], fmt::format("{}.mixer", layer));
    parts.emplace_back(shares.mlp[layer], fmt::format("{}.mlp", layer));
  }
  std::ranges::sort(parts, std::greater());
  const auto cells = [](const auto& part, bool shown) {
    return shown ? Cells{part.second, format_fixed(part.first, 4)} : Cells{"", ""};
  };
  std::vector<Cells> rows{{"for", "adds", "    against", "adds"}};
  for (size_t i = 0; i < std::min(leading_parts, parts.size()); ++i) {
    const auto& helps = parts[i];
    const auto& hinders = parts[parts.size() - 1 - i];
    if (helps.first <= 0 && hinders.first >= 0) break;
    rows.push_back(cells(helps, helps.first > 0));
    std::ranges::copy(cells(hinders, hinders.first < 0), std::back_inserter(rows.back()));
  }
  return format_table(rows);
}

std::string totals(const Attribution& shares) {
  const auto sum = [](const std::vector<double>& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
  };
  double heads = 0;
  for (const std::vector<double>& layer : shares.heads) heads += sum(layer);
  return fmt::format(
      "All heads add {}, {}all FFNs {}, and the embedding and biases {}.\n", format_fixed(heads, 4),
      has_mixers(shares) ? fmt::format("the other mixers {}, ", format_fixed(sum(shares.mixers), 4)) : "",
      format_fixed(sum(shares.mlp), 4), format_fixed(shares.rest, 4));
}

// Each layer's favourite in the order in which they appear, then the last layer's other guesses.
std::vector<TokenId> plotted_tokens(const Lens& lens) {
  std::vector<TokenId> tokens;
  const auto add = [&](TokenId id) {
    if (std::ranges::count(tokens, id) == 0) tokens.push_back(id);
  };
  for (const Lens::Layer& layer : lens.layers) add(layer.top.front().id);
  while (tokens.size() > most_plotted_tokens) tokens.erase(tokens.begin());
  for (const Lens::Prediction& guess : lens.layers.back().top) {
    if (tokens.size() < most_plotted_tokens) add(guess.id);
  }
  if (lens.first.answer) add(*lens.first.answer);
  return tokens;
}

HeatMap predictions_map(const Lens& lens, const Tokenizer& tokenizer, const std::string& subject) {
  const std::vector<TokenId> tokens = plotted_tokens(lens);
  HeatMap map{.title = fmt::format("Logit lens in {}", subject),
              .subtitle = fmt::format("blank: not in that layer's top {}", lens.layers[0].top.size()),
              .grid = {lens.layers.size(), tokens.size()},
              .rows = {"after layer"},
              .columns = {"token"},
              .quantity = "probability"};
  for (size_t column = 0; column < tokens.size(); ++column) {
    map.columns.labels.push_back(quoted_token(tokenizer, tokens[column]));
    for (size_t row = 0; row < lens.layers.size(); ++row) {
      const Lens::Layer& layer = lens.layers[row];
      const auto guess = std::ranges::find(layer.top, tokens[column], &Lens::Prediction::id);
      if (guess == layer.top.end() && tokens[column] != lens.first.answer) continue;
      map.grid.at(row, column) =
          static_cast<float>(math::exp(guess != layer.top.end() ? guess->logprob : layer.logprob));
    }
  }
  return map;
}

HeatMap attribution_map(const Attribution& shares, const std::string& subject) {
  const size_t heads = std::ranges::max(shares.heads, {}, &std::vector<double>::size).size();
  HeatMap map{.title = fmt::format("Direct logit attribution in {}", subject),
              .grid = {shares.mlp.size(), heads + (has_mixers(shares) ? 2 : 1)},
              .rows = {"layer"},
              .columns = {"head"},
              .quantity = "added to the difference",
              .scale = ColourScale::diverging};
  for (size_t head = 0; head < heads; ++head) map.columns.labels.push_back(std::to_string(head));
  map.columns.labels.emplace_back("mlp");
  if (has_mixers(shares)) map.columns.labels.emplace_back("mixer");
  for (size_t layer = 0; layer < map.grid.rows; ++layer) {
    std::ranges::copy(shares.heads[layer], &map.grid.at(layer, 0));
    map.grid.at(layer, heads) = static_cast<float>(shares.mlp[layer]);
    if (shares.heads[layer].empty()) map.grid.at(layer, heads + 1) = static_cast<float>(shares.mixers[layer]);
  }
  return map;
}

}  // namespace

std::string lens_table(const Lens& lens, const Tokenizer& tokenizer) {
  std::string text = "What the residual stream after each layer would predict\n";
  if (lens.attribution)
    text += fmt::format("The first columns are the answer's; the difference is {}.\n",
                        difference_name(lens, tokenizer));
  text += "\n" + layers_table(lens, tokenizer);
  if (!lens.attribution) return text;
  return fmt::format("{}\nWhat wrote {}\n\n{}\n{}", text, describe_difference(lens, tokenizer),
                     parts_table(*lens.attribution), totals(*lens.attribution));
}

std::string lens_json(const Lens& lens, const Tokenizer& tokenizer) {
  const auto token = [&](TokenId id) {
    return Json{{"id", id}, {"token", show_stray_bytes(tokenizer.bytes(id))}};
  };
  Json result{{"prompts", lens.prompts}};
  if (lens.prompts == 1) {
    result["token_ids"] = lens.first.ids;
    if (lens.first.answer) result["answer"] = token(*lens.first.answer);
    if (lens.first.wrong) result["wrong"] = token(*lens.first.wrong);
  }
  for (const Lens::Layer& layer : lens.layers) {
    Json& line = result["layers"].emplace_back(Json::object());
    for (const auto [id, logprob] : layer.top) line["top"].emplace_back(token(id))["logprob"] = logprob;
    if (!lens.first.answer) continue;
    line.update({{"logprob", layer.logprob},
                 {"rank", lens.prompts > 1 ? Json(layer.rank) : Json(std::lround(layer.rank))},
                 {"logit_difference", layer.difference}});
  }
  if (const auto& shares = lens.attribution) {
    result["logit_difference"] = lens.layers.back().difference;
    result["attribution"] = {{"heads", shares->heads}, {"mlp", shares->mlp}, {"rest", shares->rest}};
    if (has_mixers(*shares)) result["attribution"]["mixer"] = shares->mixers;
  }
  return result.dump() + "\n";
}

std::string lens_svg(const Lens& lens, const Tokenizer& tokenizer, const std::string& subject) {
  std::vector<HeatMap> maps;
  if (!lens.layers[0].top.empty()) maps.push_back(predictions_map(lens, tokenizer, subject));
  if (lens.attribution)
    maps.emplace_back(attribution_map(*lens.attribution, subject)).subtitle =
        describe_difference(lens, tokenizer);
  return heat_maps_svg(maps);
}

}  // namespace attn_run
