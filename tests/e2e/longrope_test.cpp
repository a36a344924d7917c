// The phi3 fixture takes other rotary frequencies in sequences of more than 66 tokens.
#include <spdlog/fmt/ranges.h>

#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

std::vector<size_t> repetitive_text(size_t length) {
  std::vector<size_t> tokens(length);
  for (size_t i = 0; i < length; ++i) tokens[i] = 40 + i % 5;
  return tokens;
}

// Of `token` after `text`, read at once by a process that has seen nothing else.
double logprob_after(const std::vector<size_t>& text, size_t token) {
  const Json row{{"prompt_ids", text}, {"continuation_ids", {token}}};
  return run({"score", "-m", fixture("phi3"), "-t", "1", "--input", "-"}, row.dump()).json().at("logprob");
}

}  // namespace

TEST_CASE("a text that grows past longrope's length starts over, and no draft takes it there early") {
  std::vector<size_t> text = repetitive_text(62);
  const Arguments drafts =
      GENERATE(Arguments{"--no-draft"}, Arguments{}, Arguments{"--draft-model", fixture("phi3")});
  const Json result =
      run(Arguments{"-m", fixture("phi3"), "-t", "1", "--prompt-ids", fmt::to_string(fmt::join(text, ",")),
                    "-n", "7", "--ignore-eos", "--logprobs", "0", "--json"} +
          drafts)
          .json();
  for (size_t i = 0; i < 7; ++i) {
    const size_t token = result["token_ids"][i];
    CHECK(result["logprobs"][i].get<double>() == Approx(logprob_after(text, token)).margin(1e-9));
    text.push_back(token);
  }
}

TEST_CASE("short and long texts with one start do not share its pages") {
  const std::vector<size_t> lengths{66, 67, 65, 130, 30};
  std::string rows;
  for (const size_t length : lengths)
    rows += Json{{"prompt_ids", repetitive_text(length)}, {"continuation_ids", {7}}}.dump() + "\n";
  const std::vector<Json> results =
      run({"score", "-m", fixture("phi3"), "-t", "1", "--input", "-", "--batch-size", GENERATE("1", "8")},
          rows)
          .lines();
  for (size_t i = 0; i < lengths.size(); ++i)
    CHECK(results.at(i)["logprob"].get<double>() ==
          Approx(logprob_after(repetitive_text(lengths[i]), 7)).margin(1e-9));
}
