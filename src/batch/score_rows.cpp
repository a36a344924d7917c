#include "attn_run/batch/score_rows.h"

#include <algorithm>
#include <deque>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"
#include "attn_run/generate/plan.h"
#include "attn_run/generate/scoring.h"
#include "fields.h"
#include "meaning.h"

namespace attn_run::batch {
namespace {

enum class Kind { continuation, choices, text };

// The fields that each kind of row needs. A row is of the first kind whose last field it has.
const std::vector<std::string>& fields_of(Kind kind) {
  static const std::vector<std::string> fields[] = {
      {"prompt", "continuation"}, {"prompt", "choices"}, {"text"}};
  return fields[static_cast<size_t>(kind)];
}

std::optional<Kind> find_kind(const Json& fields) {
  for (const Kind kind : {Kind::continuation, Kind::choices, Kind::text}) {
    if (find_field(fields, fields_of(kind).back()) != nullptr) return kind;
  }
  return std::nullopt;
}

Kind kind_of(const Json& fields) {
  if (const std::optional<Kind> kind = find_kind(fields)) return *kind;
  fail("expected the fields prompt and continuation, prompt and choices, or text");
}

std::vector<std::string> endings_of(Kind kind, const Json& fields) {
  if (kind == Kind::continuation) return {JsonObject(fields).need<std::string>("continuation")};
  const Json& list = fields["choices"];
  if (!list.is_array()) fail(R"(choices: expected a list like [" yes", " no"], but found {})", excerpt(list));
  if (list.empty()) fail("choices: the list is empty");
  Request request;
  set_field(request, "choices", list);
  return request.choices;
}

class ScoreTask final : public Task {
 public:
  ScoreTask(Kind kind, Json meta) : kind_(kind), meta_(std::move(meta)) {}

  // Scores `tokens` from the `first` on.
  void add(std::vector<TokenId> tokens, size_t first) {
    if (scorings_.empty()) first_text_ = tokens;
    tokens_ += {scorings_.empty() ? first : 0, tokens.size() - first};
    scorings_.emplace_back(std::move(tokens), first);
  }

  bool advance(Runner& runner) override {
    for (; started_ < scorings_.size(); ++started_) runner.add(scorings_[started_]);
    return std::ranges::all_of(scorings_, &Scoring::finished);
  }

  Json result() const override {
    for (const Scoring& scoring : scorings_) scoring.check();
    Json members;
    const Scoring& first = scorings_.front();
    if (kind_ == Kind::choices) {
      const std::vector<double> logprobs = choice_logprobs(scorings_);
      members["choice_logprobs"] = logprobs;
      members["best"] = std::ranges::max_element(logprobs) - logprobs.begin();
    } else {
      members = {{"logprob", first.logprob()}, {"logprobs", first.logprobs()}};
    }
    if (kind_ == Kind::continuation) members["greedy"] = first.greedy();
    if (kind_ == Kind::text)
      members["perplexity"] = math::exp(-first.logprob() / static_cast<double>(first.logprobs().size()));
    if (!meta_.is_null()) members["meta"] = meta_;
    return members;
  }

  TokenCount tokens() const override { return tokens_; }
  std::span<const TokenId> prompt() const override { return first_text_; }

 private:
  Kind kind_;
  Json meta_;
  std::deque<Scoring> scorings_;
  size_t started_ = 0;
  std::vector<TokenId> first_text_;
  TokenCount tokens_;
};

class ScoreWorkload final : public Workload {
 public:
  ScoreWorkload(const Model& model, ScoreOptions options)
      : model_(model), bos_(options.bos), meta_(std::move(options.keep), true) {}

  RowOptions row_options() const override {
    return {.needed = {fields_of(Kind::continuation), fields_of(Kind::choices), fields_of(Kind::text)},
            .known = {meta_.kept().begin(), meta_.kept().end()},
            .text_field = "text"};
  }

  Json settings() const override { return {{"bos", bos_ ? Json(*bos_) : Json()}, {"keep", meta_.setting()}}; }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, std::vector<std::string>{"continuation", "choices"});
    parse_cell(fields, "choices");
  }

  std::unique_ptr<Task> start(const Item& item) override {
    const Json& fields = item.source->row.fields;
    const Kind kind = kind_of(fields);
    auto task = std::make_unique<ScoreTask>(kind, meta_of(fields));
    const PromptSpec spec{
        .content = JsonObject(fields).need<std::string>(fields_of(kind).front()), .raw = true, .bos = bos_};
    if (kind == Kind::text) {
      std::vector<TokenId> tokens = model_.prompts.build(spec).ids;
      if (tokens.size() < 2)
        fail("the text has one token, and scoring starts at the second. Add `bos`, or more text.");
      check_fits(model_.config(), "the text", tokens.size());
      task->add(std::move(tokens), 1);
      return task;
    }
    const Continuations split = model_.prompts.continue_with(spec, endings_of(kind, fields));
    for (const std::vector<TokenId>& ending : split.endings) {
      std::vector<TokenId> tokens = split.prompt.ids;
      tokens.insert(tokens.end(), ending.begin(), ending.end());
      check_fits(model_.config(), "the prompt with its continuation", tokens.size());
      task->add(std::move(tokens), split.prompt.ids.size());
    }
    return task;
  }

  std::string_view new_meaning(const InputRow& row) const override {
    const Kind kind = kind_of(row.fields);
    if (kind == Kind::text) return "";
    if (kind == Kind::choices && row.fields["choices"].is_string()) return meaning::bad_cell;
    return meaning::of_endings(model_.tokenizer, JsonObject(row.fields).need<std::string>("prompt"),
                               endings_of(kind, row.fields));
  }

  Json failure(const Item& item, const std::string& message) override {
    Json members = Workload::failure(item, message);
    if (Json meta = meta_of(item.source->row.fields); !meta.is_null()) members["meta"] = std::move(meta);
    return members;
  }

 private:
  Json meta_of(const Json& fields) {
    if (fields.empty()) return nullptr;
    const Kind kind = find_kind(fields).value_or(Kind::continuation);
    return meta_.of(fields,
                    [&](const std::string& name) { return std::ranges::count(fields_of(kind), name) > 0; });
  }

  const Model& model_;
  std::optional<bool> bos_;
  Meta meta_;
};

}  // namespace

std::unique_ptr<Workload> make_score_workload(const Model& model, ScoreOptions options) {
  return std::make_unique<ScoreWorkload>(model, std::move(options));
}

}  // namespace attn_run::batch
