#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/report/experiments.h"
#include "command.h"
#include "terminal.h"

namespace attn_run {
namespace {

class Attend final : public Command {
 public:
  void declare(Options& options) override {
    options.group("Numbers");
    options.text("--input", "FILE", "JSON with q, k and v, or x with w_q, w_k and w_v (stdin)", input_);
    options.flag("--json", "Print scores, scaled, weights and output as JSON, not as tables", json_);
  }

  int run() override {
    if (!input_ && is_terminal(Stream::in)) throw NeedsHelp();
    const std::string file = input_.value_or("-");
    const Json input = read_json(file);
    const Formula formula = in_context(input_name(file), [&] { return parse_formula(input); });
    OutputFile out("-");
    json_ ? write_formula_json(formula, out) : write_formula_tables(formula, out);
    out.commit();
    return 0;
  }

 private:
  std::optional<std::string> input_;
  bool json_ = false;
};

}  // namespace

const CommandEntry attend_command{
    "attend",
    "Work the attention formula through on your own numbers",
    {R"(echo '{"q":[[1,0.5]],"k":[[1,0.2],[0.2,1]],"v":[[1,0],[0,1]]}' | attn-run attend)",
     R"(echo '{"q":[[1],[2]],"k":[[1],[0]],"v":[[5],[7]],"causal":true}' | attn-run attend --json)"},
    make_command<Attend>};

}  // namespace attn_run
