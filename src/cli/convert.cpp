#include "attn_run/convert/convert.h"

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "command.h"
#include "model_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

void report(const Conversion& conversion) {
  if (!conversion.kept_exact.empty()) {
    std::string names;
    for (const std::string& name : conversion.kept_exact) names += " " + name;
    spdlog::info("left exact, since quantizing them hurts:{}", names);
  }
  if (!conversion.model.kl) return;
  spdlog::info(
      "KL divergence from the original is {:.2g} on held-out text, with the same top token {:.1f}% of the "
      "time",
      *conversion.model.kl, 100 * conversion.same_top);
}

class Convert final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare_source(options);
    options.group("Output");
    options.text("-o,--output", "FILE", "Where to write the model, such as m.bin", output_);
    options.choice("--precision", {precision_names.begin(), precision_names.end()},
                   "q8 (the default) is fast and very close; q4 is smaller and less close",
                   [this](size_t index) { precision_ = static_cast<Precision>(index); });
  }

  int run() override {
    if (!output_) fail_usage("there is no file to write. Add --output m.bin.");
    if (*output_ == "-" && is_terminal(Stream::out))
      fail_usage("a model is not text. Name a file, or pipe it.");
    const Engine engine = model_.load();
    check_outputs(std::array{std::filesystem::path(*output_)}, engine.model.files);
    OutputFile file(*output_);
    const Conversion conversion = convert_model(engine.model, precision_, engine.compute(), show_progress());
    save_model(conversion.model, file);
    file.commit();
    spdlog::info("wrote {}: {}, {}", printable(*output_), conversion.model.precision,
                 format_size(file.size()));
    report(conversion);
    return 0;
  }

 private:
  ModelOptions model_;
  std::optional<std::string> output_;
  Precision precision_ = Precision::q8;
};

}  // namespace

const CommandEntry convert_command{"convert",
                                   "Make a model fast: quantize it, and pack it into one file",
                                   {"attn-run convert -m HuggingFaceTB/SmolLM2-135M-Instruct --output m.bin",
                                    "attn-run convert -m model.gguf --precision q4 --output small.bin"},
                                   make_command<Convert>};

}  // namespace attn_run
