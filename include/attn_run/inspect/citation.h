// Which sentences of a document did an answer use? Attention weights do not say: they favour the first token
// and line breaks. So this asks what the model would lose. It hides one sentence's keys from the rows of the
// question and the answer, and measures how far the answer's log-probability falls. The document's own rows
// never change, so it is read once, and each sentence costs only the rows after it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "attn_run/generate/answer.h"

namespace attn_run {

// More than any context holds, and few enough for a chat template to copy several times.
inline constexpr size_t max_document_bytes = size_t{16} << 20;

struct CiteRequest {
  std::string context;                // the document
  Request request;                    // its prompt is the question, as text
  std::optional<std::string> answer;  // in place of the model's own
};

struct CitePlan {
  struct Sentence {
    Range bytes;      // of `document`
    size_t line = 0;  // where it starts, from 1
    Range positions;  // of its tokens in the prompt, but never the prompt's first
  };

  std::shared_ptr<const Plan> plan;
  std::string document;  // as the model reads it
  std::string question;
  std::vector<Sentence> sentences;
  size_t after_document = 0;  // the first position that hiding affects
  std::optional<Result> given;
};

// An Error that names the model, unless a sentence can be hidden from it.
void check_can_cite(const Model& model);

// The prompt is the document, a blank line and the question, which in a chat follows "Question: ".
CitePlan plan_citation(const Planner& planner, CiteRequest asked);

// Answers, and then scores that answer whole and without each sentence.
class Citation final : public Answer {
 public:
  Citation(CitePlan cited, uint64_t seed) : Answer(cited.plan, seed), cited_(std::move(cited)) {}

  const CitePlan& cited() const { return cited_; }

  // How many sentences have been measured.
  size_t measured() const;

  // The rest are for once it is done, and throw its Error if it failed.
  const Result& answer() const;
  double logprob() const { return scoring(0).logprob(); }
  // The log-probability that the answer loses without a sentence, in nats.
  double effect(size_t sentence) const { return logprob() - scoring(sentence + 1).logprob(); }
  // The indices of the `top` sentences with the greatest effects.
  std::vector<size_t> ranking(std::optional<size_t> top) const;
  std::string_view text_of(size_t sentence) const;
  Json sources_json(std::optional<size_t> top) const;

 private:
  void conclude() override;
  const Scoring& scoring(size_t index) const;

  CitePlan cited_;
  std::vector<Scoring*> scorings_;  // with nothing hidden, and then one for each sentence
};

}  // namespace attn_run
