// Texts for a model that cannot write its own. They are the built-in passages, put as its users put theirs:
// alone and in pairs, with masks, or as tasks that an encoder-decoder then answers.
#include <algorithm>
#include <array>

#include "attn_run/base/hash.h"
#include "passages.h"
#include "texts.h"

namespace attn_run {
namespace {

constexpr size_t target_length = 48;

// T5 knows these. To other models they are just more words.
constexpr std::array<std::string_view, 7> tasks{"translate English to German: ",
                                                "summarize: ",
                                                "",
                                                "translate English to French: ",
                                                "Answer the following question. ",
                                                "translate English to Romanian: ",
                                                "Explain this in other words: "};

using Passages = std::vector<Passage>;

// Every fourth passage is held out.
Passages passages_where(bool held_out) {
  Passages chosen;
  for (size_t index = 0; index < passages().size(); ++index) {
    if ((index % 4 == 2) == held_out) chosen.push_back(passages()[index]);
  }
  return chosen;
}

size_t token_count(const Texts& texts) {
  size_t count = 0;
  for (const Text& text : texts) count += text.tokens.size();
  return count;
}

class BuiltInTexts final : public TextSupply {
 public:
  BuiltInTexts(const Model& model, const Compute& compute, const Progress& progress)
      : model_(model), config_(model.config()), compute_(compute), progress_(progress) {}

  Texts rough() override {
    Texts texts = round_of({calibrating_.begin(), calibrating_.begin() + 3}, 0);
    add_long_text(texts, calibrating_, positions_to_cover(config_));
    for (Text& text : texts) {
      if (config_.is_encoder_decoder()) text.source = text.tokens;
    }
    return texts;
  }

  Main main(const Model& writer, size_t tokens) override {
    Texts calibration = round_of(calibrating_, 0);
    add_long_text(calibration, calibrating_, std::max(positions_to_cover(config_), usual_long_text));
    for (size_t index = 0; token_count(calibration) < tokens; ++index)
      calibration.push_back(random_text(index));
    return {finish(writer, round_of(held_out_, 0)), finish(writer, std::move(calibration))};
  }

  Texts for_triage(const Model& writer) override {
    Texts texts = round_of(held_out_, 1);
    add_long_text(texts, held_out_, usual_long_text);
    return finish(writer, std::move(texts));
  }

 private:
  static constexpr size_t usual_long_text = 256;

  Text encoded(std::string_view text, std::optional<std::string_view> pair = std::nullopt,
               size_t most_tokens = SIZE_MAX) const {
    EncodedInput input = model_.tokenizer.encode_input(text, pair, std::min(most_tokens, config_.context));
    return {std::move(input.ids), std::move(input.types)};
  }

  // Each round puts the passages in other ways.
  Texts round_of(const Passages& chosen, size_t round) const {
    Texts texts;
    for (size_t index = 0; index < chosen.size(); ++index) {
      const auto [lead, text] = chosen[index];
      const size_t turn = index + round;
      if (config_.is_encoder_decoder()) {
        texts.push_back(encoded(std::string(tasks[turn % tasks.size()]).append(turn % 3 == 1 ? lead : text)));
      } else if (config_.head == Head::labels && (turn % 2 == 0 || config_.outputs() == 1)) {
        // Half of the pairs belong together.
        texts.push_back(encoded(lead, text));
        texts.push_back(encoded(chosen[(turn + 1) % chosen.size()].lead, text.substr(0, text.find(". "))));
      } else {
        texts.push_back(encoded(lead));
        texts.push_back(encoded(text));
      }
    }
    return texts;
  }

  void add_long_text(Texts& texts, const Passages& chosen, size_t length) const {
    if (length == 0) return;
    constexpr size_t most_token_bytes = 6;  // on average
    std::string text;
    for (size_t index = 0; text.size() < most_token_bytes * length; index += 5)
      text.append(chosen[index % chosen.size()].text).append(" ");
    texts.push_back(encoded(text, std::nullopt, length));
  }

  // Tokens from all over the vocabulary stand for the languages and subjects that the passages lack.
  Text random_text(size_t index) const {
    const size_t known = std::min(config_.vocabulary, model_.tokenizer.size());
    std::vector<TokenId> ids;
    for (size_t i = 0; i < 24; ++i) {
      const auto id = static_cast<TokenId>(random_bits(index + 1, i) % (known >> i % 3));
      if (!model_.tokenizer.is_special(id)) ids.push_back(id);
    }
    return encoded(model_.tokenizer.decode(ids) + ".");
  }

  Texts finish(const Model& writer, Texts texts) const {
    if (config_.is_encoder_decoder()) return with_targets(writer, texts);
    for (size_t index = 0; index < texts.size(); ++index) {
      Text& text = texts[index];
      if (config_.head == Head::labels)
        text.judged = {config_.has(Stack::encoder) ? 0 : text.tokens.size() - 1};
      if (config_.head != Head::tokens) continue;
      for (size_t position = 1 + index % 5; position + 1 < text.tokens.size(); position += 7) {
        text.tokens[position] = model_.tokenizer.mask_token().value_or(text.tokens[position]);
        text.judged.push_back(position);
      }
    }
    return texts;
  }

  Texts with_targets(const Model& writer, const Texts& prompts) const {
    std::vector<std::vector<TokenId>> sources;
    for (const Text& prompt : prompts) sources.push_back(prompt.tokens);
    Texts texts =
        sample_after(writer, compute_, sources, std::min(target_length, config_.context), 0, progress_);
    for (Text& text : texts) {
      const size_t forced = std::min<size_t>(model_.tokenizer.prefix().size(), 1);
      for (size_t position = forced; position < text.tokens.size(); ++position)
        text.judged.push_back(position);
    }
    return texts;
  }

  const Model& model_;
  const Config& config_;
  Compute compute_;
  const Progress& progress_;
  Passages calibrating_ = passages_where(false);
  Passages held_out_ = passages_where(true);
};

}  // namespace

std::unique_ptr<TextSupply> built_in_texts(const Model& model, const Compute& compute,
                                           const Progress& progress) {
  return std::make_unique<BuiltInTexts>(model, compute, progress);
}

}  // namespace attn_run
