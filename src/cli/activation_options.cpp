#include "activation_options.h"

#include <spdlog/spdlog.h>

#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"

namespace attn_run {

void ActivationOptions::declare(Options& options) {
  options.group("Activations");
  options.value("--dump-activations", "FILE",
                "Write a .safetensors file, with a tensor for each site and layer",
                [this](const std::string& name) {
                  file_ = name;
                  if (lower_case(file_->extension().string()) != ".safetensors")
                    fail("the name must end in .safetensors, but it is '{}'", printable(name));
                });
  options.repeatable("--sites", "SITES", "Such as resid,z or mlp.0-3; also q, k, v, attn and more (resid)",
                     [this](const auto& lists) { sites_ = fmt::format("{}", fmt::join(lists, ",")); });
}

void ActivationOptions::check() const {
  if (sites_ && !file_) fail_usage("--sites needs --dump-activations FILE");
}

std::shared_ptr<ActivationDump> ActivationOptions::start(const Engine& engine, const Plan& plan,
                                                         const std::filesystem::path& file,
                                                         uint64_t max_bytes) const {
  const Model& model = engine.model();
  std::vector<Tap> taps = in_setting(
      "sites", [&] { return parse_taps(sites_.value_or("resid"), model.config(), engine.stack()); });
  return std::make_shared<ActivationDump>(model, *engine.compute().kernels, std::move(taps),
                                          ActivationDump::Lengths{plan.most_tokens(), plan.source().size()},
                                          file, max_bytes);
}

void ActivationOptions::finish(ActivationDump& dump, const Answer& answer) {
  const std::vector<TokenId> tokens = answer.prompt_and_output();
  const size_t prompt_tokens = answer.plan().start().size();
  const uint64_t bytes = dump.commit(tokens, answer.plan().source(), prompt_tokens);
  spdlog::info("wrote {} of activations to {}: {} prompt and {} generated tokens", format_size(bytes),
               printable(dump.path().string()), with_commas(answer.plan().prompt.ids.size()),
               with_commas(tokens.size() - prompt_tokens));
}

}  // namespace attn_run
