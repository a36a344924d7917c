#include "attn_run/base/hash.h"
#include "attn_run/base/input_file.h"
#include "parsers.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("each parser accepts its seeds, and gives at worst an Error on the inputs that once broke it") {
  for (const auto& [name, make_parser] : parsers) {
    const Parser parser = make_parser();
    for (size_t seed = 0; seed < parser.seeds.size(); ++seed) {
      CAPTURE(name, seed);
      CHECK_NOTHROW(parser.feed(parser.seeds[seed]));
    }
    for (const std::filesystem::path& file :
         std::filesystem::directory_iterator(source_path("tests/fuzz/corpus"))) {
      CAPTURE(file);
      if (file.filename().string().starts_with(name + "-")) CHECK_NOTHROW(parser.accepts(read_bytes(file)));
    }
  }
}

TEST_CASE("a seed with a few bytes changed gives at worst an Error") {
  for (const auto& [name, make_parser] : parsers) {
    const Parser parser = make_parser();
    for (uint64_t trial = 0; trial < 100; ++trial) {
      std::string input = parser.seeds[trial % parser.seeds.size()];
      for (uint64_t change = 0; change <= trial % 3; ++change) {
        const uint64_t bits = random_bits(trial, change);
        input[(bits >> 8) % input.size()] ^= static_cast<char>(1 << bits % 8);
      }
      CAPTURE(name, trial);
      CHECK_NOTHROW(parser.accepts(input));
    }
  }
}
