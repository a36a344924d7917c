// A block of tables from a later build may hold more than this one knows.
#include <algorithm>
#include <cstddef>
#include <vector>

#include "attn_run/text/tokenizer.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace attn_run::test;

TEST_CASE("tables with a section or a part of the rules from a newer build are refused, not misread") {
  const Tokenizer original = Tokenizer::from_json(fixture("llama/tokenizer.json"));
  std::vector<std::byte> block(original.tables().begin(), original.tables().end());
  CHECK(Tokenizer::from_tables(block, nullptr).encode("The cat") == original.encode("The cat"));
  SECTION("a section") {
    constexpr size_t first_spare_section = 144;
    block[first_spare_section] = std::byte{192};
  }
  SECTION("a part") {
    const auto part = std::ranges::search(block, std::as_bytes(std::span(std::string_view("normalizer"))));
    REQUIRE_FALSE(part.empty());
    part[0] = std::byte{'f'};
  }
  CHECK_THROWS_WITH(Tokenizer::from_tables(block, nullptr), mentions("newer attn-run"));
}
