#include "dump_options.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"

namespace attn_run {

void DumpOptions::declare(Options& options, std::string_view file_help) {
  options.group("Attention");
  options.repeatable("--dump-attention", "FILE", file_help, [this](const auto& files) {
    for (const std::string& file : files) dump_format(files_.emplace_back(file));
  });
  options.flag("--show-attention", "Draw the weights in the terminal", show_);
  options.text("--heads", "HEADS", "Only these LAYER.HEAD, such as 5.1,6.9 or 7.* or 0-3.2-5", heads_);
  options.value("--queries", "ROWS", "Only these rows: answer (those that chose it), last, generated, or A-B",
                [this](const std::string& text) { queries_ = Queries::parse(queries_text_ = text); });
  options.choice("--merge-heads", {"mean", "max"}, "Merge each layer's heads into one matrix",
                 [this](size_t index) { merge_ = static_cast<Merge>(index); });
  options.count("--top-keys", "Keep only the N heaviest keys of each row", 1, 1 << 24, top_keys_);
  options.size("--max-dump-size", "Refuse a file that could be larger (2GB)", max_bytes_);
}

void DumpOptions::check() const {
  if (takes_stdout() && show_)
    fail_usage("--dump-attention - takes all of stdout. Name a file, or drop --show-attention.");
  if (wanted() || !(heads_ || queries_ || merge_ || top_keys_ != 0)) return;
  fail_usage(
      "--heads, --queries, --merge-heads and --top-keys need --dump-attention FILE or --show-attention");
}

Selection DumpOptions::selection(const Engine& engine, std::optional<AttentionKind> stack) const {
  const Config& config = engine.model().config();
  const AttentionKind kind = choose_kind(config, stack.value_or(engine.stack()));
  return {in_setting("heads", [&] { return parse_head_set(heads_.value_or("*.*"), config, kind); }),
          queries_.value_or(Queries()),
          merge_,
          top_keys_,
          kind,
          std::ranges::count(files_, DumpFormat::html, dump_format) > 0};
}

Json DumpOptions::settings(const Engine& engine) const {
  const bool names_stack = wanted() && engine.stack() != choose_kind(engine.model().config());
  return {{"dump_attention", files_.empty() ? Json() : Json(files_)},
          {"stack", names_stack ? Json(name_of(engine.stack())) : Json()},
          {"heads", heads_ ? Json(*heads_) : Json()},
          {"queries", queries_ ? Json(queries_text_) : Json()},
          {"merge_heads", merge_ ? Json(*merge_ == Merge::mean ? "mean" : "max") : Json()},
          {"top_keys", top_keys_ != 0 ? Json(top_keys_) : Json()},
          {"max_dump_size", max_bytes_ != DumpOptions().max_bytes_ ? Json(max_bytes_) : Json()}};
}

}  // namespace attn_run
