#include "attn_run/schema/schema.h"

#include <mutex>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "tables.h"

namespace attn_run {
namespace {

using schema::NextTokens;
using schema::Tables;

size_t size_in_bytes(const schema::Grammar& grammar) {
  size_t bytes = 0;
  for (const schema::Node& node : grammar.nodes)
    bytes += sizeof node + node.shapes.size() * sizeof(schema::ShapeId);
  for (const schema::Shape& shape : grammar.shapes) {
    bytes += sizeof shape + shape.text.size() + shape.members.size() * sizeof(schema::Member);
  }
  return bytes;
}

}  // namespace

class Schema {
 public:
  schema::Grammar grammar;
  uint64_t hash;
  std::shared_ptr<Tables> tables;
};

struct SchemaCompiler::State {
  State(Tokenizer model_tokenizer, size_t count)
      : tokenizer(std::move(model_tokenizer)), logit_count(count) {}

  Tokenizer tokenizer;
  size_t logit_count;
  std::once_flag tables_made;
  std::shared_ptr<Tables> tables;
  schema::Cache<Schema> schemas;
};

SchemaCompiler::SchemaCompiler(Tokenizer tokenizer, size_t logit_count)
    : state_(std::make_shared<State>(std::move(tokenizer), logit_count)) {}

std::shared_ptr<const Schema> SchemaCompiler::compile(const Json& schema) const {
  State& state = *state_;
  const uint64_t hash = hash_text(schema.dump());
  return state.schemas.find_or(hash, [&] {
    schema::Grammar grammar = schema::build_grammar(schema);
    std::call_once(state.tables_made,
                   [&] { state.tables = std::make_shared<Tables>(state.tokenizer, state.logit_count); });
    state.tables->vocabulary.check_can_write(grammar);
    const size_t bytes = size_in_bytes(grammar);
    return std::pair(Schema{std::move(grammar), hash, state.tables}, bytes);
  });
}

struct SchemaMatcher::State {
  const schema::Vocabulary& vocabulary() const { return source->tables->vocabulary; }

  const NextTokens& next_tokens() {
    if (next) return *next;
    next = source->tables->states.find_or(vocabulary().signature(parser, source->hash), [&] {
      NextTokens tokens = vocabulary().next_tokens(parser);
      const size_t count =
          tokens.allowed.capacity() + tokens.if_key_is_new.capacity() + tokens.forced.capacity();
      return std::pair(std::move(tokens), count * sizeof(TokenId));
    });
    return *next;
  }

  std::shared_ptr<const Schema> source;
  schema::Parser parser;
  std::shared_ptr<const NextTokens> next;  // for the parser as it stands, once looked up
  std::vector<std::pair<TokenId, float>> kept;
};

SchemaMatcher::SchemaMatcher(const std::shared_ptr<const Schema>& schema)
    : state_(std::make_unique<State>(State{schema, schema::Parser(schema->grammar)})) {}

SchemaMatcher::SchemaMatcher(SchemaMatcher&&) noexcept = default;
SchemaMatcher& SchemaMatcher::operator=(SchemaMatcher&&) noexcept = default;
SchemaMatcher::~SchemaMatcher() = default;

void SchemaMatcher::mask(std::span<float> logits) const {
  State& state = *state_;
  const NextTokens& next = state.next_tokens();
  state.kept.clear();
  for (const TokenId id : next.allowed) state.kept.emplace_back(id, logits[id]);
  for (const TokenId id : next.if_key_is_new) {
    if (schema::Parser(state.parser).take(state.vocabulary().bytes(id)))
      state.kept.emplace_back(id, logits[id]);
  }
  state.vocabulary().keep_plain_text(logits, state.parser.room_for_text().value_or(0));
  for (const auto& [id, logit] : state.kept) logits[id] = logit;
}

void SchemaMatcher::accept(TokenId token) {
  const std::string_view bytes = state_->vocabulary().bytes(token);
  schema::Parser parser = state_->parser;
  if (bytes.empty() || !parser.take(bytes)) fail("the schema does not allow token {} here", token);
  state_->parser = std::move(parser);
  state_->next.reset();
}

bool SchemaMatcher::complete() const { return state_->parser.complete(); }

bool SchemaMatcher::finished() const { return complete() && state_->next_tokens().allowed.empty(); }

std::vector<TokenId> SchemaMatcher::forced() const { return state_->next_tokens().forced; }

}  // namespace attn_run
