#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "command.h"
#include "model_options.h"
#include "request_options.h"
#include "terminal.h"

namespace attn_run {
namespace {

class Tokenize final : public Command {
 public:
  void declare(Options& options) override {
    model_.declare_source(options);
    options.group("Input (or pipe the text in)");
    prompt_.declare_text(options, "The text, taken as it is");
    options.value("--pair", "TEXT", "A second text, as a classifier or a reranker takes it",
                  [this](const std::string& text) { pair_ = text; });
    prompt_.declare_messages(options);
    request_.declare_form(options);
    options.value("--decode", "1,2,3", "Turn these ids into text",
                  [this](const std::string& text) { decode_ = parse_token_ids(text); });
    options.group("Output");
    options.flag("--json", "Print JSON, not a token per line", json_);
  }

  int run() override {
    if (decode_ && (prompt_.given() || pair_)) fail_usage("--decode takes ids alone, and no text");
    spec_ = request_.request().prompt;
    if (!decode_) prompt_.read_into(spec_);
    const EngineOptions options = model_.engine_options();
    const ModelText model = load_model_text(options.model, options.loading());
    decode_ ? decode(model.tokenizer, *decode_) : encode(model);
    return 0;
  }

 private:
  void encode(const ModelText& model) {
    const auto* text = std::get_if<std::string>(&spec_.content);
    spec_.raw = spec_.raw || text != nullptr;
    if (pair_) return encode_pair(model.tokenizer, text);
    // An empty text is no prompt, but it has its tokens.
    const bool is_empty = text != nullptr && text->empty();
    print_tokens(model.tokenizer, is_empty ? model.tokenizer.encode("") : model.prompts.build(spec_).ids);
  }

  void encode_pair(const Tokenizer& tokenizer, const std::string* text) const {
    if (text == nullptr || spec_.system || spec_.bos)
      fail_usage("--pair goes with a plain text, and no messages or BOS setting");
    in_context("--pair", [&] { check_utf8(*pair_); });
    const EncodedInput input = tokenizer.encode_input(*text, *pair_);
    print_tokens(tokenizer, input.ids, input.types);
  }

  void print_tokens(const Tokenizer& tokenizer, const std::vector<TokenId>& ids,
                    const std::vector<uint8_t>& types = {}) const {
    const std::vector<std::string> tokens = tokenizer.transcribe(ids).tokens;
    if (json_) {
      Json line{{"token_ids", ids}, {"tokens", tokens}};
      if (pair_) line["token_types"] = types;
      return print_line(line);
    }
    std::string table;
    for (size_t i = 0; i < ids.size(); ++i) {
      table += fmt::format("{:>6}  {}'{}'\n", ids[i], pair_ ? fmt::format("{}  ", types[i]) : "",
                           printable(tokens[i]));
    }
    print(table);
  }

  void decode(const Tokenizer& tokenizer, const std::vector<TokenId>& ids) const {
    for (const TokenId id : ids) {
      if (id >= tokenizer.size()) fail("there is no token {}: the ids end at {}", id, tokenizer.size() - 1);
    }
    const std::string text = tokenizer.decode(ids);
    if (json_)
      return print_line({{"token_ids", ids}, {"tokens", tokenizer.transcribe(ids).tokens}, {"text", text}});
    print_text(text + "\n");
  }

  ModelOptions model_;
  PromptSource prompt_{PromptSource::Reading::exact};
  RequestOptions request_;
  PromptSpec spec_;
  std::optional<std::string> pair_;
  std::optional<std::vector<TokenId>> decode_;
  bool json_ = false;
};

}  // namespace

const CommandEntry tokenize_command{"tokenize",
                                    "Turn text into tokens, or ids into text",
                                    {R"(attn-run tokenize -m openai-community/gpt2 -p "Hello there")",
                                     "attn-run tokenize -m openai-community/gpt2 --decode 15496,612"},
                                    make_command<Tokenize>};

}  // namespace attn_run
