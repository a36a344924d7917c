// Continues a prompt, and prints the token that each head of layer 0 reads most at the end.
//
// usage: look MODEL PROMPT
#include <attn_run/engine/engine.h>

#include <iostream>

int main(int count, char** arguments) try {
  if (count != 3) attn_run::fail("usage: look MODEL PROMPT");
  attn_run::Engine engine({.model = arguments[1]});
  const auto [result, map] = engine.look({.prompt = {.content = arguments[2]}, .max_tokens = 12}, "0.*");
  std::cout << result.text << '\n';

  std::vector<float> row(map.tokens.size());
  for (size_t head = 0; head < map.matrices(0); ++head) {
    map.compute(/*layer=*/0, head, {row.size() - 1, row.size()}, {row.data(), 1, row.size()});
    const auto most = std::ranges::max_element(row);
    std::cout << "head 0." << head << " puts " << *most << " on '" << map.tokens[most - row.begin()] << "'\n";
  }
} catch (const attn_run::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
