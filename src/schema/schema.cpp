#include "attn_run/schema/schema.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <mutex>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "vocabulary.h"

namespace attn_run {
namespace {

bool has_no_token(const schema::TokenSet& tokens) {
  return std::ranges::all_of(tokens, [](uint64_t word) { return word == 0; });
}

// Most words of the set are all ones or all zeros, or nearly so.
void keep_only(const schema::TokenSet& tokens, std::span<float> logits) {
  constexpr float never = -std::numeric_limits<float>::infinity();
  for (size_t first = 0; first < logits.size(); first += 64) {
    const std::span<float> part = logits.subspan(first, std::min<size_t>(64, logits.size() - first));
    const uint64_t kept = tokens[first / 64];
    if (kept == 0) std::ranges::fill(part, never);
    for (uint64_t rest = kept == 0 ? 0 : ~kept; rest != 0; rest &= rest - 1) {
      if (const auto index = static_cast<size_t>(std::countr_zero(rest)); index < part.size())
        part[index] = never;
    }
  }
}

}  // namespace

class Schema {
 public:
  schema::Grammar grammar;
  uint64_t hash;
  std::shared_ptr<const schema::Vocabulary> vocabulary;
};

struct SchemaCompiler::State {
  State(Tokenizer model_tokenizer, size_t count)
      : tokenizer(std::move(model_tokenizer)), logit_count(count) {}

  template <class Build>
  std::shared_ptr<const Schema> find_or(uint64_t hash, Build build) {
    return schemas.find_or(hash, [&] {
      schema::Grammar grammar = build();
      std::call_once(vocabulary_made,
                     [&] { vocabulary = std::make_shared<schema::Vocabulary>(tokenizer, logit_count); });
      vocabulary->check_can_write(grammar);
      const size_t bytes = grammar.size_in_bytes();
      return std::pair(Schema{std::move(grammar), hash, vocabulary}, bytes);
    });
  }

  Tokenizer tokenizer;
  size_t logit_count;
  std::once_flag vocabulary_made;
  std::shared_ptr<const schema::Vocabulary> vocabulary;
  schema::Cache<Schema> schemas;
};

SchemaCompiler::SchemaCompiler(Tokenizer tokenizer, size_t logit_count)
    : state_(std::make_shared<State>(std::move(tokenizer), logit_count)) {}

std::shared_ptr<const Schema> SchemaCompiler::compile(const Json& schema) const {
  return state_->find_or(hash_text(schema.dump()), [&] { return schema::build_grammar(schema); });
}

std::shared_ptr<const Schema> SchemaCompiler::compile_regex(std::string_view regex) const {
  return state_->find_or(hash_text(regex, hash_text("regex")),
                         [&] { return schema::build_regex_grammar(regex); });
}

struct SchemaMatcher::State {
  const schema::NextTokens& next_tokens() {
    if (!next) next = source->vocabulary->next_tokens(parser, source->hash);
    return *next;
  }

  schema::TokenSet allowed() { return source->vocabulary->allowed(parser, next_tokens()); }

  std::shared_ptr<const Schema> source;
  schema::Parser parser;
  std::shared_ptr<const schema::NextTokens> next;  // for the parser as it stands, once looked up
};

SchemaMatcher::Lead SchemaMatcher::lead_after(std::string_view prompt_end) {
  const bool is_spaced =
      !prompt_end.empty() && std::string_view(" \t\n\r").find(prompt_end.back()) != std::string_view::npos;
  return is_spaced ? Lead::none : Lead::white_space;
}

SchemaMatcher::SchemaMatcher(const std::shared_ptr<const Schema>& schema, Lead lead)
    : state_(std::make_unique<State>(
          State{schema, schema::Parser(schema->grammar, lead == Lead::white_space)})) {}

SchemaMatcher::SchemaMatcher(SchemaMatcher&&) noexcept = default;
SchemaMatcher& SchemaMatcher::operator=(SchemaMatcher&&) noexcept = default;
SchemaMatcher::~SchemaMatcher() = default;

void SchemaMatcher::mask(std::span<float> logits) const {
  const schema::TokenSet tokens = state_->allowed();
  if (has_no_token(tokens) && !complete())
    fail("this model has no token for any character that may come next");
  keep_only(tokens, logits);
}

size_t SchemaMatcher::accept(TokenId token) {
  const std::string_view bytes = state_->source->vocabulary->bytes(token);
  schema::Parser parser = state_->parser;
  if (bytes.empty() || !parser.take(bytes)) fail("the schema does not allow token {} here", token);
  const size_t lead = parser.lead_size() - state_->parser.lead_size();
  state_->parser = std::move(parser);
  state_->next.reset();
  return lead;
}

bool SchemaMatcher::complete() const { return state_->parser.complete(); }

bool SchemaMatcher::finished() const { return complete() && has_no_token(state_->allowed()); }

std::vector<TokenId> SchemaMatcher::forced() const { return state_->next_tokens().forced; }

}  // namespace attn_run
