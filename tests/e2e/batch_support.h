#pragma once

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/program.h"

namespace attn_run::test {

// The fixture gpt2 takes raw text, and llama has a chat template. Both have a context of 512.
inline Arguments batch_of(std::string_view model, const Arguments& more = {}) {
  return Arguments{"batch", "-m", fixture(model), "-t", "1"} + more;
}

// Whatever the status was.
inline std::vector<Json> results(Outcome outcome) {
  outcome.status = 0;
  return outcome.lines();
}

// Of mixed lengths, some with several samples, and one that is broken.
inline std::string mixed_requests(size_t count) {
  std::string lines;
  for (size_t i = 0; i < count; ++i) {
    const Json request{
        {"prompt", "Shared start. " + std::string(i * 37 % 90, static_cast<char>('a' + i % 26))},
        {"max_tokens", i * 7 % 20},
        {"samples", 1 + i % 3},
        {"temperature", 1}};
    lines += i == 5 ? "{broken\n" : request.dump() + "\n";
  }
  return lines;
}

}  // namespace attn_run::test
