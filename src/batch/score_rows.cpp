#include "attn_run/batch/score_rows.h"

#include <algorithm>
#include <deque>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"
#include "attn_run/generate/plan.h"
#include "attn_run/generate/scoring.h"
#include "fields.h"

namespace attn_run::batch {
namespace {

enum class Kind { continuation, choices, text };

// The fields that each kind of row needs. A row is of the first kind whose last field it has.
const std::vector<std::string>& fields_of(Kind kind) {
  static const std::vector<std::string> fields[] = {
      {"prompt", "continuation"}, {"prompt", "choices"}, {"text"}};
  return fields[static_cast<size_t>(kind)];
}

Kind kind_of(const Json& fields) {
  for (const Kind kind : {Kind::continuation, Kind::choices, Kind::text}) {
    if (find_field(fields, fields_of(kind).back()) != nullptr) return kind;
  }
  fail("expected the fields prompt and continuation, prompt and choices, or text");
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
      for (const Scoring& scoring : scorings_) members["choice_logprobs"].push_back(scoring.logprob());
      members["best"] = std::ranges::max_element(scorings_, {}, &Scoring::logprob) - scorings_.begin();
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

  Json settings() const override {
    return {{"--bos", bos_ ? Json(*bos_) : Json()}, {"--keep", meta_.setting()}};
  }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, std::vector<std::string>{"continuation", "choices"});
    parse_cell(fields, "choices");
  }

  std::unique_ptr<Task> start(const Item& item) override {
    const Json& fields = item.source->row.fields;
    const Kind kind = kind_of(fields);
    auto task = std::make_unique<ScoreTask>(kind, meta_.of(fields, [&](const std::string& name) {
      return std::ranges::count(fields_of(kind), name) > 0;
    }));
    const std::string& text = text_field(fields, fields_of(kind).front());
    std::vector<TokenId> start = encode(text);
    if (kind == Kind::text) {
      if (start.size() < 2)
        fail("the text has one token, and scoring starts at the second. Add --bos, or more text.");
      check_fits(model_.config(), "the text", start.size());
      task->add(std::move(start), 1);
      return task;
    }
    Request request;
    if (kind == Kind::choices) set_field(request, "choices", fields["choices"]);
    if (kind == Kind::continuation) request.choices = {text_field(fields, "continuation")};
    if (request.choices.empty()) fail("choices: the list is empty");
    for (const std::string& ending : request.choices) task->add(join(text, start, ending), start.size());
    return task;
  }

 private:
  std::vector<TokenId> encode(const std::string& text) const {
    return model_.prompts.build({.content = text, .raw = true, .bos = bos_}).ids;
  }

  // As the whole text would be split, unless a token would then span the seam.
  std::vector<TokenId> join(const std::string& text, const std::vector<TokenId>& start,
                            const std::string& ending) const {
    std::vector<TokenId> tokens = encode(text + ending);
    if (common_prefix(tokens, start) < start.size()) {
      const std::vector<TokenId> rest = model_.tokenizer.encode_continuation(ending);
      tokens = start;
      tokens.insert(tokens.end(), rest.begin(), rest.end());
    }
    if (tokens.size() == start.size() || std::ranges::max(tokens) >= model_.config().vocabulary)
      fail("the model has no tokens for the continuation {}", excerpt(ending));
    check_fits(model_.config(), "the prompt with its continuation", tokens.size());
    return tokens;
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
