#include "attn_run/batch/labels.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <set>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "attn_run/formats/table_text.h"

namespace attn_run::batch {
namespace {

constexpr size_t most_labels = 1000;  // that are told apart
constexpr size_t most_shown = 12;

// Case does not count, nor the ".0" that pandas gives whole numbers in a column with gaps.
std::string loose_spelling(std::string_view text) {
  text = trimmed(text);
  if (text.ends_with(".0") && as_number<double>(text)) text.remove_suffix(2);
  return lower_case(text);
}

// The one of `names` that `text` is, or else spells in another way.
std::optional<std::string> match(const std::string& text, std::span<const std::string> names) {
  auto found = std::ranges::find(names, text);
  if (found == names.end()) found = std::ranges::find(names, loose_spelling(text), loose_spelling);
  return found == names.end() ? std::nullopt : std::optional(*found);
}

std::string label_text(const Json& value) { return std::string(trimmed(plain_text(value))); }

std::string shown(std::string_view label) {
  constexpr size_t most_bytes = 24;
  const size_t length = valid_utf8_prefix(label.substr(0, most_bytes));
  return label.empty() ? "(empty)"
                       : printable(label.substr(0, length)) + (length < label.size() ? "..." : "");
}

double percent(uint64_t part, uint64_t whole) {
  return 100 * static_cast<double>(part) / static_cast<double>(whole);
}

// The entries with the highest counts, in falling order.
template <class Key>
std::vector<std::pair<Key, uint64_t>> most_common(const std::map<Key, uint64_t>& counts) {
  std::vector<std::pair<Key, uint64_t>> all(counts.begin(), counts.end());
  std::ranges::stable_sort(all, std::greater(), &std::pair<Key, uint64_t>::second);
  all.resize(std::min(all.size(), most_shown));
  return all;
}

}  // namespace

LabelReader::LabelReader(const Workload& workload, const std::string& expected,
                         const std::vector<std::string>& fields)
    : expected_(match(expected, fields)) {
  if (!expected_ && !fields.empty())
    fail_usage("`expected`: the rows have no field {}, only {}", excerpt(expected), excerpt(fields));
  std::vector<std::string> in_schema;
  for (const Column& column : workload.columns(fields)) {
    if (column.member == "json") in_schema.push_back(column.title);
    if (column.member == "labels" || column.member == "score" || column.member == "scores")
      fail_usage("`expected` needs a model that picks one label for a row, and this one gives {}",
                 column.member);
  }
  if (in_schema.empty()) return;
  answer_ = {"", "json", in_schema.size() == 1 ? in_schema.front() : match(expected, in_schema)};
  if (answer_.key) return;
  fail_usage("`expected`: the column must have the name of one of the schema's fields, {}, but is {}",
             excerpt(in_schema), excerpt(expected));
}

std::optional<Label> LabelReader::read(const Json& fields, const Json& result) const {
  const bool is_class = result.contains("label") && !result.contains("labels");
  const Json* choices = find_field(result, is_class ? "probs" : "choice_probs");
  if (!(is_class || result.contains("text")) || (choices == nullptr && !expected_)) return std::nullopt;
  Label label{label_text(is_class ? result["label"] : answer_.value(result))};
  if (choices != nullptr) {
    for (const auto& [choice, probability] : choices->items()) label.choices.emplace_back(trimmed(choice));
  }
  if (const Json* cell = expected_ ? find_field(fields, *expected_) : nullptr) {
    const std::string text = label_text(*cell);
    // Data sets often hold a class by its number. Beside labels such as "1 star", a number could mean either.
    const bool by_number = is_class && std::ranges::none_of(label.choices, [](const std::string& choice) {
                             return choice.find_first_of("0123456789") == 0;
                           });
    const size_t number = by_number ? as_number<size_t>(loose_spelling(text)).value_or(SIZE_MAX) : SIZE_MAX;
    label.expected = match(text, choices != nullptr ? label.choices : std::vector{label.answer})
                         .value_or(number < label.choices.size() ? label.choices[number] : text);
  }
  return label;
}

size_t LabelCounts::place_of(const std::string& name) {
  if (const auto known = places_.find(name); known != places_.end()) return known->second;
  if (names_.size() < most_labels) places_[name] = names_.size();
  if (names_.size() <= most_labels) names_.push_back(names_.size() < most_labels ? shown(name) : "(others)");
  return names_.size() - 1;
}

void LabelCounts::add(const Label& label) {
  for (const std::string& choice : label.choices) wins_.try_emplace(place_of(choice));
  if (!label.choices.empty()) {
    ++wins_[place_of(label.answer)];
    ++chosen_;
  }
  if (label.held) {
    held_ += *label.held;
    ++held_rows_;
  }
  ++(label.expected.empty() ? unjudged_ : judged_);
  if (label.expected.empty()) return;
  ++confusion_[{place_of(label.expected), place_of(label.answer)}];
  if (label.expected == label.answer) ++right_;
  if (!label.choices.empty() && std::ranges::count(label.choices, label.expected) == 0 && impossible_++ == 0)
    first_impossible_ = label.expected;
}

std::vector<std::string> LabelCounts::summary(bool could_calibrate) const {
  if (chosen_ == 0) return {};
  const auto common = most_common(wins_);
  std::vector<std::string> counts;
  for (const auto& [place, count] : common)
    counts.push_back(
        fmt::format("{} {} ({:.0f}%)", names_[place], with_commas(count), percent(count, chosen_)));
  if (wins_.size() > common.size()) counts.emplace_back("and others");
  std::vector<std::string> lines{fmt::format("labels: {}", fmt::join(counts, ", "))};
  if (held_rows_ > 0) {
    const double held = 100 * held_ / static_cast<double>(held_rows_);
    lines.push_back(fmt::format(
        "the choices held {:.{}f}% of the probability{}{}", held, held < 10 ? 2 : 0,
        held_rows_ < chosen_ ? fmt::format(" in the {} rows of this run", with_commas(held_rows_)) : "",
        held < 10 ? ". The model would rather write something else: ask for one word, or give examples."
                  : ""));
  }
  const auto [top, most] = common.front();
  const bool is_right = judged_ > 0 && right_ * 10 >= judged_ * 9;
  if (could_calibrate && !is_right && chosen_ >= 10 && most * 10 >= chosen_ * 9 && top < most_labels) {
    lines.push_back(fmt::format("{} took {:.0f}% of the rows. If the model only leans that way, try {}.",
                                names_[top], percent(most, chosen_), spell_name("calibrate")));
  }
  return lines;
}

std::string LabelCounts::accuracy() const {
  if (judged_ == 0) return "accuracy: no row has both an answer and an expected one";
  std::string text = fmt::format("accuracy: {:.1f}% ({} of {})", percent(right_, judged_),
                                 with_commas(right_), with_commas(judged_));
  if (unjudged_ > 0) text += fmt::format(", leaving out {} with nothing expected", with_commas(unjudged_));
  if (impossible_ > 0) {
    text += fmt::format(". In {}, what is expected is not among the choices, such as {}",
                        with_commas(impossible_), excerpt(first_impossible_));
  }
  return text + "\n" + confusion_table();
}

// With too many labels for a square, it lists the most common mistakes.
std::string LabelCounts::confusion_table() const {
  std::set<size_t> rows;
  std::set<size_t> columns;
  std::map<std::pair<size_t, size_t>, uint64_t> mistakes;
  for (const auto& [place, count] : wins_) columns.insert(place);
  for (const auto& [pair, count] : confusion_) {
    rows.insert(pair.first);
    columns.insert(pair.second);
    if (pair.first != pair.second) mistakes[pair] = count;
  }
  if (rows.size() > 2 * most_shown || columns.size() > most_shown) {
    std::string list = mistakes.empty() ? "  no label was taken for another" : "  the most common mistakes:";
    for (const auto& [pair, count] : most_common(mistakes))
      list += fmt::format("\n  {} for {}: {}", names_[pair.second], names_[pair.first], with_commas(count));
    return list;
  }
  std::string table = "expected \\ answer";
  size_t width = table.size();
  for (const size_t row : rows) width = std::max(width, names_[row].size());
  const auto cell = [&](size_t column, const std::string& text) {
    return fmt::format("  {:>{}}", text, std::max(names_[column].size(), with_commas(judged_).size()));
  };
  table = fmt::format("  {:<{}}", table, width);
  for (const size_t column : columns) table += cell(column, names_[column]);
  for (const size_t row : rows) {
    table += fmt::format("\n  {:<{}}", names_[row], width);
    for (const size_t column : columns)
      table +=
          cell(column, with_commas(confusion_.contains({row, column}) ? confusion_.at({row, column}) : 0));
  }
  return table;
}

}  // namespace attn_run::batch
