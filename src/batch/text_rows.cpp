#include <algorithm>

#include "attn_run/batch/requests.h"
#include "attn_run/formats/table_text.h"
#include "fields.h"
#include "row_dumps.h"
#include "row_form.h"

namespace attn_run::batch {
namespace {

constexpr const char* text_field = "text";
constexpr const char* pair_field = "pair";

std::optional<jinja::Template> row_template(std::string_view setting,
                                            const std::optional<std::string>& source) {
  if (!source) return std::nullopt;
  return in_setting(setting, [&] { return jinja::Template(*source, jinja::Dialect::row); });
}

// A number is a text that lost its quotes, but a list or an object is no one text.
std::optional<std::string> text_in(const Json& fields, const char* name) {
  const Json* value = find_field(fields, name);
  if (value == nullptr) return std::nullopt;
  if (value->is_structured()) fail("{}: expected one text, but found {}", name, excerpt(*value));
  return plain_text(*value);
}

class TextRows final : public Workload {
 public:
  TextRows(const Engine& engine, TextReader reader, TextRowOptions options)
      : Workload(options.keep, !options.text_template && !options.pair_template),
        engine_(engine),
        reader_(std::move(reader)),
        options_(std::move(options)),
        text_(row_template("prompt", options_.text_template)),
        pair_(row_template("pair", options_.pair_template)) {
    if (options_.dumps) check_dump_settings(engine, *options_.dumps);
    if (!text_) variables_ = required_ = {text_field};
    for (const auto& form : {text_, pair_}) {
      if (form) add_names(variables_, form->variables());
      if (form) add_names(required_, form->required());
    }
    if (variables_.empty()) {
      fail_usage("`prompt` names no field, so every row would get the same result. Write one as {}.",
                 "{{ text }}");
    }
  }

  RowOptions row_options() const override {
    RowOptions rows = template_row_options(variables_, required_);
    if (reads_pair_field()) rows.known.emplace_back(pair_field);
    return rows;
  }

  Json settings() const override {
    const auto or_null = [](const auto& setting) { return setting ? Json(*setting) : Json(); };
    Json all{{"prompt", or_null(options_.text_template)},
             {"pair", or_null(options_.pair_template)},
             {"keep", or_null(keep())},
             {"model",
              fmt::format("{} {:016x}", embeds() ? "embed" : "classify", pipeline_hash(reader_.model()))}};
    all.update(options_.settings.to_json());
    return all;
  }

  void read_cells(Json& fields) const override {
    drop_empty_cells(fields, {});
    if (reads_pair_field() && !reader_.pipeline().needs_pair && fields.value(pair_field, Json()) == "")
      fields.erase(pair_field);
  }

  std::vector<Column> columns(const std::vector<std::string>& /*fields*/) const override {
    std::vector<Column> all = result_columns();
    if (options_.dumps && !options_.dumps->paths.empty()) all.push_back({"dumps", "dumps"});
    return all;
  }

  std::vector<Column> result_columns() const {
    const std::vector<std::string>& labels = reader_.pipeline().labels;
    const Problem problem = reader_.pipeline().problem;
    if (embeds()) return {{"embedding", "embedding"}, {"tokens", "tokens"}};
    if (labels.size() == 1) return {{"score", "score"}};
    const bool has_label = problem != Problem::regression;
    std::vector<Column> all{has_label ? Column{"label", "label"} : Column{"logits", "logits"}};
    if (problem == Problem::multi_label) all.push_back({"labels", "labels"});
    for (const std::string& label : labels)
      all.push_back({(has_label ? "p_" : "") + label, has_label ? "probs" : "scores", label});
    return all;
  }

  size_t vector_size() const override { return embeds() ? reader_.pipeline().dimensions : 0; }
  bool only_reads() const override { return true; }
  bool is_thread_safe() const override { return !options_.dumps; }
  bool wants_names() const override { return options_.dumps.has_value(); }

  bool still_stands(const Item& /*item*/, std::string_view line, std::string_view setting) override {
    return setting.empty() && (!options_.dumps || has_its_dumps(parse_json(line)));
  }

  Work start(const Item& item) override {
    const Json& fields = item.record->row.fields;
    const Json meta = with_meta(Json::object(), fields);  // first, so that a misspelt field is named
    const std::optional<std::string> text =
        text_ ? render_row(*text_, fields).text : text_in(fields, text_field);
    if (!text)
      fail("the row has no text. To take another field, give a template: `prompt` '{{{{ field }}}}'.");
    std::optional<std::string> pair = reads_pair_field() ? text_in(fields, pair_field) : std::nullopt;
    if (pair_) pair = in_setting("pair", [&] { return render_row(*pair_, fields).text; });

    std::shared_ptr<TextJob> job = reader_.job(*text, pair);
    Work::Part part{job};
    if (options_.dumps) {
      const RowDumps dumps(engine_, *options_.dumps, Extent::of_text(reader_.model().config(), job->tokens()),
                           item.record->name);
      job = reader_.job(*text, pair, {.reader = dumps.recorder()});
      part = {job, dumps.recorder()->most_bytes(),
              [job, dumps](Work& whole) { dumps.write(job->tokens(), whole); }};
    }
    Work work{
        {std::move(part)}, [job] { return job->to_json(); }, meta, {job->tokens().size()}, job->tokens()};
    if (embeds()) work.vector = [job] { return job->values(); };
    return work;
  }

 private:
  bool embeds() const { return reader_.task() == TextTask::embed; }
  bool reads_pair_field() const { return !text_ && !pair_; }

  bool is_setting(const Json& /*fields*/, const std::string& name) const override {
    return (name == text_field && !text_) || (name == pair_field && reads_pair_field());
  }

  const Engine& engine_;
  TextReader reader_;
  TextRowOptions options_;
  std::optional<jinja::Template> text_;
  std::optional<jinja::Template> pair_;
  std::vector<std::string> variables_;
  std::vector<std::string> required_;
};

}  // namespace

std::unique_ptr<Workload> make_text_workload(const Engine& engine, TextReader reader,
                                             TextRowOptions options) {
  return std::make_unique<TextRows>(engine, std::move(reader), std::move(options));
}

}  // namespace attn_run::batch
