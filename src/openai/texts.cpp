#include "attn_run/openai/texts.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <numeric>

#include "attn_run/base/base64.h"
#include "attn_run/base/error.h"
#include "attn_run/base/float_json.h"
#include "attn_run/base/json_object.h"

namespace attn_run::openai {
namespace {

void check_text_fields(const Json& body, std::vector<std::string_view> known) {
  known.insert(known.end(), {"model", "user", "prompt_name", "prefix", "max_length"});
  JsonObject(body).allow_keys(known);
}

// One text, or a list. A document may also be {"text": ...}.
std::vector<std::string> read_texts(const Json* value, bool allows_objects) {
  if (value == nullptr) fail("it is missing. Give a text, or a list of texts.");
  if (value->is_string()) return {value->get<std::string>()};
  if (!value->is_array() || value->empty())
    fail("expected a text or a list of texts, but found {}", excerpt(*value));
  if (value->size() > max_texts)
    fail("it has {} texts, and the limit is {}. Send them in parts.", with_commas(value->size()),
         with_commas(max_texts));
  std::vector<std::string> texts;
  for (const Json& item : *value) {
    if (item.is_number() || (item.is_array() && !item.empty() && item.front().is_number())) {
      fail(
          "token ids are refused, since clients make them with OpenAI's tokenizer and not this model's. Send "
          "text; in LangChain, set check_embedding_ctx_length=False.");
    }
    const Json* text = allows_objects && item.is_object() ? find_field(item, "text") : &item;
    if (text == nullptr || !text->is_string())
      fail("expected a text at index {}, but found {}", texts.size(), excerpt(item));
    texts.push_back(text->get<std::string>());
  }
  return texts;
}

}  // namespace

EmbeddingsCall EmbeddingsCall::parse(const Json& body) {
  check_text_fields(body, {"input", "encoding_format", "dimensions", "normalize"});
  const JsonObject fields(body);
  const auto format = fields.get<std::string>("encoding_format", "float");
  if (format != "float" && format != "base64")
    fail("`encoding_format`: expected \"float\" or \"base64\", but found {}", excerpt(format));
  return {in_setting("input", [&] { return read_texts(fields.raw("input"), false); }), format == "base64"};
}

Json EmbeddingsCall::response(const std::string& model, std::span<const std::span<const float>> vectors,
                              size_t tokens) const {
  Json data = Json::array();
  for (const std::span<const float> vector : vectors) {
    data.push_back({{"object", "embedding"},
                    {"index", data.size()},
                    {"embedding", base64 ? Json(to_base64(std::as_bytes(vector))) : float_json(vector)}});
  }
  return {{"object", "list"},
          {"data", std::move(data)},
          {"model", model},
          {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
}

RerankCall RerankCall::parse(const Json& body) {
  check_text_fields(body, {"query", "documents", "top_n", "return_documents"});
  const JsonObject fields(body);
  RerankCall call{fields.need<std::string>("query"),
                  in_setting("documents", [&] { return read_texts(fields.raw("documents"), true); }),
                  fields.find<size_t>("top_n"), fields.get("return_documents", true)};
  // vLLM's clients send 0 for all.
  if (call.top_n == 0U) call.top_n.reset();
  return call;
}

Json RerankCall::response(const std::string& model, std::span<const float> scores, size_t tokens) const {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return scores[index]; });
  order.resize(std::min(order.size(), top_n.value_or(order.size())));
  Json results = Json::array();
  for (const size_t index : order) {
    results.push_back({{"index", index}, {"relevance_score", float_json(scores[index])}});
    if (returns_documents) results.back()["document"] = {{"text", documents[index]}};
  }
  return {{"object", "list"},
          {"results", std::move(results)},
          {"model", model},
          {"usage", {{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
}

}  // namespace attn_run::openai
