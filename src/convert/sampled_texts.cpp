// What a decoder itself writes after random openings, a quarter of them chats if it has a template. The
// openings and the sampling follow from a text's number.
#include <algorithm>

#include "attn_run/base/error.h"
#include "texts.h"

namespace attn_run {
namespace {

// Short texts are quick to sample, since many share each step, and they vary more. Several make a row.
constexpr size_t text_length = 64;
constexpr size_t row_length = 3 * text_length;

// A row's first position is not judged: its activations are huge and cancel at the end, so its error would
// outweigh that of hundreds of others in so short a text.
Texts in_rows(std::span<const TokenId> tokens, size_t length) {
  Texts rows;
  for (; tokens.size() >= length; tokens = tokens.subspan(length)) {
    Text& row = rows.emplace_back();
    row.tokens.assign(tokens.data(), tokens.data() + length);
    for (size_t position = length > 1 ? 1 : 0; position < length; ++position) row.judged.push_back(position);
  }
  return rows;
}

class SampledTexts final : public TextSupply {
 public:
  SampledTexts(const Model& model, const Compute& compute, const Progress& progress)
      : model_(model), compute_(compute), progress_(progress) {}

  Texts rough() override {
    const size_t length = calibration_length(48);
    std::vector<TokenId> ids = opening(0, length);
    while (ids.size() < length) ids.push_back(common_token(model_, ids.size()));
    return in_rows(ids, length);
  }

  Main main(const Model& writer, size_t tokens) override {
    const size_t length = within_context(row_length);
    const size_t held_out = 2 * length;
    const std::vector<TokenId> ids =
        sample(writer, held_out + round_up(tokens, calibration_length(row_length)));
    return {in_rows(std::span(ids).first(held_out), length),
            in_rows(std::span(ids).subspan(held_out), calibration_length(row_length))};
  }

  // Its rows are long, since a cache's errors grow with depth.
  Texts for_triage(const Model& writer) override {
    return in_rows(sample(writer, 4 * row_length), within_context(2 * row_length));
  }

 private:
  size_t within_context(size_t length) const { return std::min(length, model_.config().context); }

  size_t calibration_length(size_t usual) const {
    return std::max(within_context(usual), positions_to_cover(model_.config()));
  }

  std::vector<TokenId> opening(size_t index, size_t length) const {
    const TokenId word = common_token(model_, index);
    if (index % 4 == 3 && !model_.prompts.format().chat_template.empty()) {
      try {
        Prompt chat = model_.prompts.build({.content = "Write about:" + model_.tokenizer.decode({&word, 1})});
        if (chat.ids.size() <= length * 3 / 4) return std::move(chat.ids);
      } catch (const Error&) {
        // A template that cannot be rendered still leaves a model that works on raw text.
      }
    }
    std::vector<TokenId> ids(model_.tokenizer.prefix().begin(), model_.tokenizer.prefix().end());
    ids.push_back(word);
    ids.resize(std::min(ids.size(), length));
    return ids;
  }

  // New texts, end to end.
  std::vector<TokenId> sample(const Model& writer, size_t token_count) {
    const size_t length = within_context(text_length);
    const size_t first = texts_sampled_;
    std::vector<std::vector<TokenId>> openings(divide_up(token_count, length));
    for (std::vector<TokenId>& ids : openings) ids = opening(texts_sampled_++, length);
    std::vector<TokenId> tokens;
    for (const Text& text : sample_after(writer, compute_, openings, length, first, progress_))
      tokens.insert(tokens.end(), text.tokens.begin(), text.tokens.end());
    tokens.resize(token_count);
    return tokens;
  }

  const Model& model_;
  Compute compute_;
  const Progress& progress_;
  size_t texts_sampled_ = 0;
};

}  // namespace

std::unique_ptr<TextSupply> sampled_texts(const Model& model, const Compute& compute,
                                          const Progress& progress) {
  return std::make_unique<SampledTexts>(model, compute, progress);
}

}  // namespace attn_run
