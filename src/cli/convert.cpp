#include "attn_run/convert/convert.h"

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "command.h"
#include "model_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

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
    const EngineOptions options = model_.engine_options();
    const LoadOptions loading = options.loading();
    const Model original = load_original(options.model, precision_, loading);
    check_outputs(std::array{std::filesystem::path(*output_)}, original.files);
    OutputFile file(*output_);
    const Conversion conversion = convert_model(original, precision_, loading.compute, loading.progress);
    save_model(conversion.model, file);
    file.commit();
    spdlog::info("wrote {}: {}, {}", printable(*output_), conversion.model.precision,
                 format_size(file.size()));
    log_conversion(conversion);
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
