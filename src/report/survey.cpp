#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/report/experiments.h"
#include "attn_run/report/figure.h"
#include "text_table.h"
#include "writers.h"

namespace attn_run {
namespace {

constexpr size_t leader_count = 5;

struct NamedHead {
  std::string name;
  HeadScores scores;
};

bool is_entropy(const HeadScoreField& field) { return field.mean == &HeadScores::entropy; }

std::string_view direction(const HeadScoreField& field) { return is_entropy(field) ? "lowest" : "highest"; }

// The most marked first, which for entropy is the lowest.
std::vector<NamedHead> ranked(const Survey& survey, const HeadScoreField& field, size_t top) {
  std::vector<NamedHead> heads;
  for (size_t layer = 0; layer < survey.heads.size(); ++layer) {
    for (size_t head = 0; head < survey.heads[layer].size(); ++head)
      heads.push_back({fmt::format("{}.{}", survey.layers[layer], head), survey.heads[layer][head]});
  }
  std::ranges::stable_sort(heads, {}, [&](const NamedHead& head) {
    return (head.scores.*field.mean).value().value_or(0) * (is_entropy(field) ? 1 : -1);
  });
  heads.resize(std::min(top, heads.size()));
  return heads;
}

std::string score_text(const Mean& mean) { return mean.value() ? format_fixed(*mean.value(), 3) : "-"; }

// All heads see the same queries, so they all have a score or all lack it.
bool is_defined(const Survey& survey, const HeadScoreField& field) {
  return (survey.heads[0][0].*field.mean).count > 0;
}

std::string describe_text(const Survey& survey) {
  if (survey.random_tokens > 0) return fmt::format("{} random tokens, twice", survey.random_tokens);
  const std::string tokens =
      fmt::format("{} token{}", with_commas(survey.tokens), survey.tokens == 1 ? "" : "s");
  return survey.texts == 1 ? tokens : fmt::format("{} texts of {} in all", with_commas(survey.texts), tokens);
}

std::string leaders_table(const Survey& survey, const HeadScoreField& shown) {
  std::vector<Cells> rows;
  for (const HeadScoreField& field : head_score_fields(survey.kind)) {
    if (field.name == shown.name || !is_defined(survey, field)) continue;
    Cells& row = rows.emplace_back(Cells{fmt::format("{} {}:", direction(field), field.name)});
    for (const NamedHead& head : ranked(survey, field, leader_count))
      row.push_back(fmt::format("{} ({})", head.name, score_text(head.scores.*field.mean)));
  }
  return rows.empty() ? "" : "\n" + format_table(rows);
}

}  // namespace

Json scores_json(const HeadScores& scores, AttentionKind kind) {
  Json object;
  for (const HeadScoreField& field : head_score_fields(kind)) {
    const auto value = (scores.*field.mean).value();
    object[std::string(field.name)] = value ? Json(*value) : Json();
  }
  return object;
}

std::string survey_table(const Survey& survey, const HeadScoreField& order, size_t top) {
  const HeadScoreField& field = is_defined(survey, order) ? order : head_score_fields(survey.kind).front();
  std::vector<Cells> rows{{"head"}};
  for (const HeadScoreField& column : head_score_fields(survey.kind)) rows[0].emplace_back(column.name);
  for (const NamedHead& head : ranked(survey, field, top)) {
    Cells& row = rows.emplace_back(Cells{head.name});
    for (const HeadScoreField& column : head_score_fields(survey.kind))
      row.push_back(score_text(head.scores.*column.mean));
  }
  std::string text = fmt::format("{} of {} {}heads, {} {} first, on {}\n\n", rows.size() - 1,
                                 survey.heads.size() * survey.heads[0].size(),
                                 survey.has_encoder ? fmt::format("{} ", name_of(survey.kind)) : "",
                                 direction(field), field.name, describe_text(survey));
  text += format_table(rows) + leaders_table(survey, field);
  if (survey.kind == AttentionKind::decoder && survey.heads[0][0].induction.count == 0)
    text += "\nNo token occurs twice, so there are no duplicate or induction scores.\n";
  if (survey.layers.size() < survey.stack_layers) {
    text += fmt::format("\nOf the model's {} layers, these have attention: {}.\n", survey.stack_layers,
                        fmt::join(survey.layers, ", "));
  }
  if (survey.loss) {
    text += fmt::format("\nLoss in nats per token: {:.2f} on the first copy, {:.2f} on the repeat\n",
                        survey.loss->first, survey.loss->repeat);
  }
  return text;
}

std::string survey_json(const Survey& survey) {
  Json result{{"heads", Json::array()}, {"texts", survey.texts}, {"tokens", survey.tokens}};
  for (size_t layer = 0; layer < survey.heads.size(); ++layer) {
    for (size_t head = 0; head < survey.heads[layer].size(); ++head) {
      result["heads"].push_back({{"layer", survey.layers[layer]}, {"head", head}});
      result["heads"].back().update(scores_json(survey.heads[layer][head], survey.kind));
    }
  }
  if (survey.has_encoder) result["stack"] = name_of(survey.kind);
  if (survey.random_tokens > 0) result["token_ids"] = survey.token_ids;
  if (survey.loss) result["loss"] = {{"first", survey.loss->first}, {"repeat", survey.loss->repeat}};
  return result.dump() + "\n";
}

std::string survey_svg(const Survey& survey, const std::string& subject) {
  Axis layers{survey.has_encoder ? fmt::format("{} layer", name_of(survey.kind)) : "layer"};
  for (const size_t layer : survey.layers) layers.labels.push_back(std::to_string(layer));
  std::vector<HeatMap> maps;
  for (const HeadScoreField& field : head_score_fields(survey.kind)) {
    Grid grid{survey.heads.size(), survey.heads[0].size()};
    for (size_t layer = 0; layer < grid.rows; ++layer) {
      for (size_t head = 0; head < grid.columns; ++head) {
        const Mean& score = survey.heads[layer][head].*field.mean;
        grid.at(layer, head) = static_cast<float>(score.value().value_or(Grid::no_value));
      }
    }
    maps.push_back({.title = std::string(field.label),
                    .subtitle = fmt::format("{}; {}", subject, describe_text(survey)),
                    .grid = std::move(grid),
                    .rows = layers,
                    .columns = {"head"},
                    .quantity = std::string(field.meaning)});
  }
  return heat_maps_svg(maps);
}

}  // namespace attn_run
