#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "command.h"
#include "model_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

std::string as_text(const Json& value) {
  if (value.is_string()) return printable(value.get_ref<const std::string&>());
  if (value.is_boolean()) return value ? "yes" : "no";
  if (value.is_number_unsigned()) return with_commas(value);
  if (!value.is_array()) return value.dump();
  std::string list;
  for (const Json& item : value) list += (list.empty() ? "" : ", ") + as_text(item);
  return list;
}

std::string as_table(const Json& facts) {
  constexpr std::string_view unit = "_bytes";
  std::string table;
  for (const auto& [key, value] : facts.items()) {
    const bool is_size = key.ends_with(unit);
    std::string label = key.substr(0, key.size() - (is_size ? unit.size() : 0));
    std::ranges::replace(label, '_', ' ');
    table += fmt::format("{:17}{}\n", label, is_size ? format_size(value) : as_text(value));
  }
  return table;
}

class Info final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare_source(options);
    model_.declare_precision(options);
    options.group("Output");
    options.flag("--json", "Print JSON, not a table", json_);
  }

  int run() override {
    Json facts = model_.open().describe();
    facts["version"] = ATTN_RUN_VERSION;
    json_ ? print_line(facts) : print(as_table(facts));
    return 0;
  }

 private:
  ModelOptions model_;
  bool json_ = false;
};

}  // namespace

const CommandEntry info_command{"info",
                                "Describe a model and this machine",
                                {"attn-run info -m m.bin", "attn-run info -m openai-community/gpt2 --json"},
                                make_command<Info>};

}  // namespace attn_run
