#pragma once

#include <atomic>

#include "attn_run/openai/openai.h"
#include "attn_run/server/server.h"
#include "http.h"
#include "quota.h"

namespace attn_run::server {

// What each path does. Any number of threads may call it.
class Routes {
 public:
  Routes(Engine& engine, const Settings& settings);

  void handle(Exchange& exchange);

 private:
  template <openai::Endpoint endpoint>
  void complete(Exchange& exchange) {
    answer(exchange, endpoint);
  }
  void answer(Exchange& exchange, openai::Endpoint endpoint);
  void attention(Exchange& exchange);
  void page(Exchange& exchange);
  void health(Exchange& exchange);
  void models(Exchange& exchange);
  void embeddings(Exchange& exchange);
  void rerank(Exchange& exchange);
  void tokenize(Exchange& exchange);
  void detokenize(Exchange& exchange);
  void tokenizer_info(Exchange& exchange);

  // Unless the model `fits` the path, a Refusal that names the one that it does.
  void check_fits(const Exchange& exchange, bool fits) const;
  // Takes "ablate" out of the body. Null if no head is to be switched off.
  std::shared_ptr<Hook> take_ablation(Json& body) const;
  AttentionKind requested_stack(const JsonObject& body) const;
  // For a body that has none. `number` is the request's.
  uint64_t default_seed(uint64_t number) const;

  Engine& engine_;
  const Settings& settings_;
  const std::string model_name_;
  const int64_t started_;
  std::atomic<uint64_t> next_number_;
  Quota queue_;
  Quota recorder_bytes_;
};

}  // namespace attn_run::server
