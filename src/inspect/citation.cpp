#include "attn_run/inspect/citation.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

namespace attn_run {

// Each scoring has its own copy of the tokens, so they run in waves, and give those copies up.
void Citation::conclude() {
  constexpr size_t wave = 256;
  if (scorings_.empty()) Answer::conclude();
  if (!is_idle()) return;
  if (answer().token_ids.empty())
    fail("the model's answer is empty, so it has no sources. Ask in another way, or give `answer`.");
  for (Scoring* finished : scorings_) finished->tokens = std::vector<TokenId>();

  const std::vector<TokenId>& prompt = plan().prompt.ids;
  const size_t end = std::min(scorings_.size() + wave, cited_.sentences.size() + 1);
  for (size_t index = scorings_.size(); index < end; ++index) {
    auto& next = add<Scoring>(joined(prompt, answer().token_ids), prompt.size());
    next.hidden_from = cited_.after_document;
    if (index > 0) next.hidden_keys = cited_.sentences[index - 1].positions;
    scorings_.push_back(&next);
  }
}

size_t Citation::measured() const {
  return std::max<size_t>(static_cast<size_t>(std::ranges::count_if(scorings_, &Sequence::finished)), 1) - 1;
}

const Result& Citation::answer() const {
  check();
  return cited_.given ? *cited_.given : result();
}

const Scoring& Citation::scoring(size_t index) const {
  check();
  return *scorings_.at(index);
}

std::vector<size_t> Citation::ranking(std::optional<size_t> top) const {
  std::vector<size_t> order(cited_.sentences.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t sentence) { return effect(sentence); });
  order.resize(std::min(order.size(), top.value_or(order.size())));
  return order;
}

std::string_view Citation::text_of(size_t sentence) const {
  const Range bytes = cited_.sentences.at(sentence).bytes;
  return std::string_view(cited_.document).substr(bytes.begin, bytes.size());
}

Json Citation::sources_json(std::optional<size_t> top) const {
  Json line = cited_.given ? Json{{"text", answer().text},
                                  {"token_ids", answer().token_ids},
                                  {"prompt_tokens", plan().prompt.ids.size()}}
                           : to_json();
  line["logprob"] = logprob();
  Json& sources = line["sources"] = Json::array();
  for (const size_t index : ranking(top)) {
    const CitePlan::Sentence& sentence = cited_.sentences[index];
    sources.push_back({{"text", text_of(index)},
                       {"effect", effect(index)},
                       {"index", index},
                       {"line", sentence.line},
                       {"positions", {sentence.positions.begin, sentence.positions.end}}});
  }
  return line;
}

}  // namespace attn_run
