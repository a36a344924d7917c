// The bodies of /v1/embeddings, which is OpenAI's, and of /v1/rerank, which is Cohere's and Jina's.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "attn_run/base/json.h"

namespace attn_run::openai {

// In one request. It is OpenAI's limit too.
inline constexpr size_t max_texts = 2048;

// The settings that bodies of both kinds may have beside their own fields are left to the caller.
struct EmbeddingsCall {
  std::vector<std::string> texts;
  bool base64 = false;

  // An Error that names the field, unless we can do all that the body asks.
  static EmbeddingsCall parse(const Json& body);
  // For dump_json.
  Json response(const std::string& model, std::span<const std::span<const float>> vectors,
                size_t tokens) const;
};

struct RerankCall {
  std::string query;
  std::vector<std::string> documents;
  std::optional<size_t> top_n;
  bool returns_documents = true;

  static RerankCall parse(const Json& body);
  // The best first.
  Json response(const std::string& model, std::span<const float> scores, size_t tokens) const;
};

}  // namespace attn_run::openai
