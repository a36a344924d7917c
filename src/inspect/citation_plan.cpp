// Builds the prompt of a citation, and finds each sentence's tokens in it.
#include <algorithm>
#include <cctype>

#include "attn_run/base/error.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "attn_run/inspect/citation.h"
#include "attn_run/jinja/template.h"
#include "attn_run/text/sentences.h"

namespace attn_run {
namespace {

// Without the label, a small chat model often retells the document and does not answer.
std::string_view before_question(const Model& model, const PromptSpec& question) {
  const bool is_chat = !question.raw && !model.prompts.format().chat_template.empty();
  const bool has_label = std::get<std::string>(question.content).starts_with("Question:");
  return is_chat && !has_label ? "\n\nQuestion: " : "\n\n";
}

// Special tokens that the document spells stay text.
PromptSpec after_document(const Model& model, PromptSpec question, std::string_view document) {
  const std::string start = std::string(document).append(before_question(model, question));
  std::get<std::string>(question.content).insert(0, start);
  for (Range& range : question.literal) range = {range.begin + start.size(), range.end + start.size()};
  question.literal.insert(question.literal.begin(), {0, document.size()});
  return question;
}

// After raw text, "Paris" means the next word, and not the rest of the last one.
std::string as_next_words(std::string answer, std::string_view question) {
  const auto code = [](char byte) { return static_cast<unsigned char>(byte); };
  const bool ends_word = std::isalnum(code(question.back())) != 0 ||
                         std::string_view(".,:;?!").find(question.back()) != std::string_view::npos;
  const bool needs_no_space = std::isspace(code(answer.front())) != 0 ||
                              std::string_view(".,:;?!'-)").find(answer.front()) != std::string_view::npos;
  return ends_word && !needs_no_space ? " " + answer : answer;
}

// The model only reads this plan's prompt.
void plan_given_answer(CitePlan& cited, const Planner& planner, const PromptSpec& spec, std::string answer) {
  in_setting("answer", [&] { check_utf8(answer); });
  if (trimmed(answer).empty()) fail("`answer` is empty. Give some text, or leave it to the model.");
  Plan plan = *planner.plan({.prompt = spec, .max_tokens = 0, .model_rules = false});
  if (!plan.prompt.is_chat) answer = as_next_words(std::move(answer), cited.question);
  Continuations split = planner.model().prompts.continue_with(spec, {&answer, 1});
  check_fits(planner.model().config(), "the document with its question and answer",
             split.prompt.ids.size() + split.endings.front().size());
  plan.prompt = std::move(split.prompt);
  plan.search = {};
  cited.plan = std::make_shared<Plan>(std::move(plan));
  cited.given = Result{std::move(answer), std::move(split.endings.front())};
}

// A token belongs to the sentence that holds its first byte other than white space. A tokenizer may normalize
// text, so each sentence is looked for as it comes back from the tokenizer. `first` is a position at or just
// before the document's.
void locate_sentences(CitePlan& cited, const Tokenizer& tokenizer, size_t first) {
  const Transcript prompt = tokenizer.transcribe(cited.plan->prompt.ids);
  const auto visible_start = [&](Range token) {
    return std::min(prompt.text.find_first_not_of(" \t\n", token.begin),
                    token.end - (token.size() > 0 ? 1 : 0));
  };
  const auto position_at = [&](size_t byte) {
    return static_cast<size_t>(std::ranges::lower_bound(prompt.offsets, byte, {}, visible_start) -
                               prompt.offsets.begin());
  };
  size_t searched = prompt.offsets.at(first).begin;
  for (CitePlan::Sentence& sentence : cited.sentences) {
    const std::string_view text =
        std::string_view(cited.document).substr(sentence.bytes.begin, sentence.bytes.size());
    const std::string seen(trimmed(tokenizer.decode(tokenizer.encode_continuation(text))));
    const size_t begin = prompt.text.find(seen, searched);
    if (begin == std::string::npos) {
      fail(
          "line {} of the document is not in the prompt as it was written. If the chat template changes it, "
          "add `raw`.",
          sentence.line);
    }
    searched = begin + seen.size();
    // Models park their spare attention on the first token, and without it they fall apart.
    sentence.positions = {std::max<size_t>(position_at(begin), 1),
                          std::max<size_t>(position_at(searched), 1)};
  }
  cited.after_document = cited.sentences.back().positions.end;
}

// `line` is the number of the document's first.
std::vector<CitePlan::Sentence> numbered_sentences(std::string_view document, size_t line) {
  std::vector<CitePlan::Sentence> sentences;
  size_t counted = 0;
  for (const Range bytes : split_sentences(document)) {
    line += static_cast<size_t>(std::ranges::count(document.substr(counted, bytes.begin - counted), '\n'));
    counted = bytes.begin;
    sentences.push_back({bytes, line});
  }
  return sentences;
}

}  // namespace

void check_can_cite(const Model& model) {
  check_is_decoder(model, "cite needs");
  if (!model.config().has_state()) return;
  fail_usage(
      "cite needs a model whose layers are all attention. {} has layers with a state, which would carry a "
      "hidden sentence along.",
      printable(model.name));
}

CitePlan plan_citation(const Planner& planner, CiteRequest asked) {
  const Model& model = planner.model();
  check_can_cite(model);
  const PromptSpec question = asked.request.prompt;
  const auto* text = std::get_if<std::string>(&question.content);
  if (text == nullptr || trimmed(*text).empty()) fail("there is no question. Give one as text, in `prompt`.");
  if (asked.request.samples > 1) fail_usage("sources are those of one answer, so leave out `samples`");
  if (asked.context.size() > max_document_bytes) {
    fail<Error::Kind::too_long>("the document is larger than the limit of {} MiB. Shorten it.",
                                max_document_bytes >> 20);
  }
  in_setting("context", [&] { check_utf8(asked.context); });
  const std::string lines = jinja::with_plain_newlines(without_bom(asked.context));
  CitePlan cited{.document = std::string(trimmed(lines)), .question = *text};

  const PromptSpec& spec = asked.request.prompt = after_document(model, question, cited.document);
  const std::vector<TokenId> ids = model.prompts.build(spec).ids;
  check_fits(model.config(), "the document with its question", ids.size());
  const std::string_view blank = std::string_view(lines).substr(0, lines.find_first_not_of(" \t\n"));
  cited.sentences =
      numbered_sentences(cited.document, 1 + static_cast<size_t>(std::ranges::count(blank, '\n')));
  if (cited.sentences.empty()) fail("the context has no sentence in it. Give the document's text.");

  if (asked.answer) {
    plan_given_answer(cited, planner, spec, std::move(*asked.answer));
  } else {
    cited.plan = planner.plan(asked.request);
  }
  // The system text may repeat a sentence, so the search starts where another document's prompt would differ.
  const PromptSpec other = after_document(model, question, cited.document.starts_with('0') ? "1" : "0");
  locate_sentences(cited, model.tokenizer, common_prefix(ids, model.prompts.build(other).ids));
  return cited;
}

}  // namespace attn_run
