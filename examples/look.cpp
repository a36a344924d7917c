// Continues a prompt, and prints the token that each head of layer 0 reads most at the end.
//
// usage: look MODEL PROMPT
#include <attn_run/base/error.h>
#include <attn_run/generate/answer.h>
#include <attn_run/inspect/recorder.h>
#include <attn_run/loader/loader.h>

#include <algorithm>
#include <iostream>

using namespace attn_run;

int main(int count, char** arguments) try {
  if (count != 3) fail("usage: look MODEL PROMPT");
  const Model model = load_model(arguments[1]);
  const auto plan = Planner(model).plan({.prompt = {.content = std::string(arguments[2])}, .max_tokens = 12});
  std::vector<TokenId> tokens = plan->prompt.ids;

  Recorder recorder(model, choose_kernels(), {parse_head_set("0.*", model.config())}, tokens.size(),
                    tokens.size() + plan->max_tokens);
  const auto answer = Answer::make(model, plan, /*seed=*/0, /*sample=*/0, recorder.watcher());
  Runner runner(model.weights, {});
  while (!answer->advance(runner)) runner.step();
  std::cout << answer->result().text << '\n';

  std::ranges::copy(answer->result().token_ids, std::back_inserter(tokens));
  const AttentionMap map = recorder.map(tokens);
  std::vector<float> row(tokens.size());
  for (size_t head = 0; head < map.matrices(0); ++head) {
    map.compute(/*layer=*/0, head, {tokens.size() - 1, tokens.size()}, {row.data(), 1, row.size()});
    const auto heaviest = std::ranges::max_element(row);
    std::cout << "head 0." << head << " puts " << *heaviest << " on '" << map.tokens[heaviest - row.begin()]
              << "'\n";
  }
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
