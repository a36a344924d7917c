#include <numeric>

#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Outcome scored(std::string_view model, const Json& row, const Arguments& more = {}) {
  return run(Arguments{"score", "-m", fixture(model), "-t", "1", "--input", "-"} + more, row.dump());
}

std::vector<int> counting(int first, size_t count) {
  std::vector<int> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  for (int& id : ids) id = 5 + id % 200;
  return ids;
}

}  // namespace

TEST_CASE("a reply after messages scores as batch scores that choice") {
  Json messages{{{"role", "user"}, {"content", "Is it cold?"}}};
  const Json answer =
      run(batch_of("llama"), Json{{"messages", messages}, {"choices", {"Yes", "No"}}, {"logprobs", 0}}.dump())
          .json();
  CHECK(scored("llama", {{"messages", messages}, {"continuation", answer["text"]}}).json()["logprobs"] ==
        answer["logprobs"]);
  CHECK(scored("llama", {{"messages", messages}}).status == 3);
  messages.push_back({{"role", "assistant"}, {"content", answer["text"]}});
  CHECK(scored("llama", {{"messages", messages}}).json()["logprobs"] == answer["logprobs"]);
}

TEST_CASE("token ids score as they did when they were generated") {
  const Json made = run(batch_of("gpt2", {"-n", "2", "--logprobs", "0"}), R"({"prompt_ids": [7, 8]})").json();
  const Json ending =
      scored("gpt2", {{"prompt_ids", {7, 8}}, {"continuation_ids", made["token_ids"]}}).json();
  CHECK(ending["logprobs"] == made["logprobs"]);
  CHECK(ending["greedy"] == true);
  const Json whole = scored("gpt2", {{"token_ids", {7, 8, made["token_ids"][0]}}}).json();
  CHECK(whole["logprobs"][1] == made["logprobs"][0]);
  CHECK(scored("gpt2", {{"prompt_ids", {7}}, {"continuation_ids", {999999}}}).status == 3);
}

TEST_CASE("to fit the context, a text loses its end and a prompt its start") {
  const Json text{{"token_ids", counting(0, 600)}};
  CHECK(scored("gpt2", text).status == 3);
  const Json cut = scored("gpt2", text, {"--truncate"}).json();
  CHECK(cut["truncated_tokens"] == 88);
  CHECK(cut["logprob"] == scored("gpt2", {{"token_ids", counting(0, 512)}}).json()["logprob"]);

  const auto after = [](const std::vector<int>& ids) {
    return Json{{"prompt_ids", ids}, {"continuation_ids", {9, 10}}};
  };
  CHECK(scored("gpt2", after(counting(0, 600)), {"--truncate"}).json()["logprobs"] ==
        scored("gpt2", after(counting(90, 510))).json()["logprobs"]);
}

TEST_CASE("truncating mends a file of scores") {
  const TempFolder folder;
  const std::string rows = "{\"text\": \"A short one\"}\n" + Json{{"token_ids", counting(0, 600)}}.dump();
  const Arguments command{"score", "-m", fixture("gpt2"), "-t", "1", "--input", "-"};
  const Arguments output{"-o", folder / "out.jsonl"};
  CHECK(run(command + output, rows).status == 3);
  run(command + output + Arguments{"--truncate"}, rows).text();
  CHECK(read_bytes(folder / "out.jsonl") == run(command + Arguments{"--truncate"}, rows).text());
}
