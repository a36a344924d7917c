#include "client.h"

namespace attn_run::test {
namespace {

TEST_CASE("/v1/embeddings gives the vectors of embed, for more texts than the queue has places") {
  const Served server(fixture("mpnet"), {"--batch-size", "2", "--max-queue", "0"});
  std::vector<std::string> texts(300, "a");
  texts.back() = std::string(30, '#');
  const Json reply = server.post("/v1/embeddings", {{"input", texts}, {"max_length", 12}}).json();

  const Json last = run({"embed", "-m", fixture("mpnet"), "-p", texts.back(), "--max-length", "12"}).json();
  CHECK(reply["data"].back() == Json{{"object", "embedding"},
                                     {"index", 299},
                                     {"embedding", last["embedding"]},
                                     {"truncated_tokens", 20}});
  CHECK(reply["usage"]["total_tokens"] == 299 * 3 + 12);
  CHECK(server.get("/health").json()["answers"] == 0);
}

TEST_CASE("/v1/embeddings names the field that it cannot follow") {
  const Served server(fixture("mpnet"));
  for (const auto& [field, value] :
       std::vector<std::pair<std::string, Json>>{{"input", Json::array()},
                                                 {"input", {1, 2}},
                                                 {"input", {"a", nullptr}},
                                                 {"input", std::vector<std::string>(2049)},
                                                 {"dimensions", 0},
                                                 {"dimensions", 37},
                                                 {"dimensions", "8"},
                                                 {"prompt_name", "query"},
                                                 {"encoding_format", "int8"}})
    CHECK(server.post("/v1/embeddings", with({{"input", "a"}}, {{field, value}})).error()["param"] == field);
  for (const char* path : {"/v1/completions", "/v1/chat/completions", "/v1/responses", "/v1/rerank"})
    CHECK_THAT(server.post(path, Json::object()).error()["message"], mentions("Use /v1/embeddings"));
}

TEST_CASE("/v1/rerank gives the scores of classify, the best first") {
  const Served server(fixture("xlm_roberta"));
  std::vector<std::pair<double, std::string>> scored;
  Json documents = Json::array();
  for (const char* text : {"The cat", "A river", "Dogs, and more"}) {
    const Json line = run({"classify", "-m", fixture("xlm_roberta"), "-p", "Who?", "--pair", text}).json();
    scored.emplace_back(line["score"], text);
    documents.push_back(documents.empty() ? Json{{"text", text}} : Json(text));
  }
  std::ranges::sort(scored, std::greater());

  const Json results = server.post("/v1/rerank", {{"query", "Who?"}, {"documents", documents}, {"top_n", 2}})
                           .json()["results"];
  REQUIRE(results.size() == 2);
  for (size_t i = 0; i < 2; ++i) {
    CHECK(results[i]["relevance_score"] == scored[i].first);
    CHECK(results[i]["document"]["text"] == scored[i].second);
  }
}

}  // namespace
}  // namespace attn_run::test
