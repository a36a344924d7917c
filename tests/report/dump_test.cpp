#include "attn_run/report/dump.h"

#include <bit>
#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/json.h"
#include "attn_run/inspect/top_keys.h"
#include "maps.h"
#include "report/weight_text.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

std::string text_of(float weight) {
  char text[64];
  return {text, write_weights({&weight, 1}, text) - 1};
}

size_t significant_digits(std::string_view text) {
  text = text.substr(0, text.find('e'));
  text.remove_prefix(text.find_first_not_of("0."));
  return text.size() - (text.find('.') != text.npos);
}

}  // namespace

TEST_CASE("a JSON dump has the documented form") {
  const auto map = make_map(2, {{3, {0, 5}}}, [](size_t, size_t matrix, size_t query, size_t key) {
    return query == 0 ? 1.0f : std::array{0.9538f, 0.0462f, 3.5e-5f, 0.5f}[2 * matrix + key];
  });
  CHECK(dumped(map, "a.json") ==
        R"({"format":"attn-run/attention","version":1,"model":"tiny","precision":"exact","text":" t0 t1",)"
        R"("tokens":[" t0"," t1"],"token_ids":[0,1],"offsets":[[0,3],[3,6]],"prompt_tokens":1,"layers":[3],)"
        R"("heads":[[0,5]],"queries":[0,1],"attention":[[[[1,0],[0.9538,0.0462]],[[1,0],[3.5e-5,0.5]]]]})"
        "\n");
}

TEST_CASE("JSON and .npy hold every weight's bits, on any number of threads") {
  auto map = make_map(230, {{0, {0, 1}}, {2, {1, 4}, 17}});
  map.queries = {3, 229};
  const std::string text = dumped(map, "a.json", 3);
  CHECK((text == dumped(map, "a.json", 1)));
  const std::string array = dumped(map, "a.NPY");
  CHECK_THAT(array.substr(0, 128), mentions("'shape': (2, 2, 226, 230, )"));
  REQUIRE(array.size() == 128 + 4 * 226 * 230 * sizeof(float));

  const Json attention = parse_json(text)["attention"];
  std::vector<float> expected(226 * 230);
  for (size_t i = 0; i < 4; ++i) {
    map.compute(i / 2, i % 2, map.queries, {expected.data(), 226, 230});
    std::vector<float> read;
    for (const Json& row : attention[i / 2][i % 2]) read.insert(read.end(), row.begin(), row.end());
    CHECK((read == expected));
    CHECK(std::memcmp(&array[128 + i * 4 * expected.size()], expected.data(), 4 * expected.size()) == 0);
  }
}

TEST_CASE("a .npy has its header beside it, and both are counted") {
  const TempFolder folder;
  auto map = make_map(4, {{0, {0, 1}}});
  map.merge = Merge::max;
  const uint64_t bytes = write_dump(map, folder / "a.npy", 1);
  const auto files = dump_files(std::array{folder / "a.npy"});
  REQUIRE(files.size() == 2);
  CHECK(files[1] == folder / "a.npy.json");
  CHECK(bytes == file_size(files[0]) + file_size(files[1]));
  CHECK(read_json(files[1])["heads"].dump() == R"([["max"]])");
}

TEST_CASE("a .npy of unequal numbers of heads has them along one axis") {
  const auto map = make_map(2, {{9, {6, 9}}, {10, {0}}}, [](size_t layer, size_t matrix, size_t, size_t) {
    return static_cast<float>(10 * layer + matrix);
  });
  const std::string array = dumped(map, "a.npy");
  CHECK_THAT(array.substr(0, 128), mentions("'shape': (3, 2, 2, )"));
  const std::array<float, 12> expected{0, 0, 0, 0, 1, 0, 1, 1, 10, 0, 10, 10};
  CHECK(array.substr(128) ==
        std::string_view(reinterpret_cast<const char*>(expected.data()), sizeof(expected)));
}

TEST_CASE("a weight is written in the fewest digits that read back as its bits") {
  size_t wrong = 0;
  size_t longer = 0;
  for (uint64_t i = 0; i < 200000; ++i) {
    const auto weight = std::bit_cast<float>(static_cast<uint32_t>(1 + random_bits(1, i) % 0x3F800000));
    const std::string text = text_of(weight);
    wrong += std::strtof(text.c_str(), nullptr) != weight || text.size() >= max_weight_text;
    char shortest[32];
    longer += significant_digits(text) >
              significant_digits({shortest, std::to_chars(shortest, shortest + 32, weight).ptr});
  }
  CHECK(wrong == 0);
  CHECK(longer == 0);
  CHECK(text_of(0.1f) == "0.1");
  CHECK(text_of(1e-7f) == "1e-7");
  // Its shortest form, 7.038531e-26, becomes a neighbour if it is read as an f64 first.
  const auto awkward = std::bit_cast<float>(0x15AE43FDu);
  CHECK(static_cast<float>(std::stod(text_of(awkward))) == awkward);
}

TEST_CASE("top keys are those of a stable sort of the visible keys") {
  TopKeys top;
  for (uint64_t trial = 0; trial < 300; ++trial) {
    const size_t count = 1 + random_bits(trial, 0) % 20;
    const Range visible{random_bits(trial, 1) % 9, 9 + random_bits(trial, 2) % 400};
    const uint64_t levels = trial % 2 ? 3 : 100000;
    std::vector<float> row(420, 9e9f);
    std::vector<uint32_t> expected;
    for (auto key = static_cast<uint32_t>(visible.begin); key < visible.end; ++key) {
      row[key] = static_cast<float>(random_bits(trial, 3 + key) % levels);
      expected.push_back(key);
    }
    std::ranges::stable_sort(expected, [&](uint32_t a, uint32_t b) { return row[a] > row[b]; });
    expected.resize(std::min(count, expected.size()));
    std::vector<uint32_t> found;
    for (const KeyWeight pair : top.find(row, visible, count)) found.push_back(pair.key);
    REQUIRE(found == expected);
  }
}

TEST_CASE("with top keys a row is pairs, and never a masked key") {
  auto map =
      make_map(4, {{0, {0}, 3}}, [](size_t, size_t, size_t, size_t key) { return key == 2 ? 0.75f : 0; });
  map.top_keys = 2;
  CHECK_THAT(dumped(map, "a.json"),
             mentions(R"("windows":[3],"top_keys":2,"attention":)"
                      R"([[[[[0,0]],[[0,0],[1,0]],[[2,0.75],[0,0]],[[2,0.75],[1,0]]]]]})"));
}

TEST_CASE("a selection without rows gives empty matrices") {
  auto map = make_map(3, {{0, {0, 1}}, {1, {0}}});
  map.queries = {3, 3};
  CHECK(parse_json(dumped(map, "a.json"))["attention"].dump() == "[[[],[]],[[]]]");
}

TEST_CASE("a failure in the middle of a dump leaves no file") {
  const TempFolder folder;
  const auto map = make_map(300, {{0, {0, 1, 2, 3}}}, [](size_t, size_t matrix, size_t query, size_t) {
    if (matrix == 1 && query == 200) fail("not finite");
    return 0.5f;
  });
  CHECK_THROWS_WITH(write_dump(map, folder / "a.npy", 3), "not finite");
  CHECK(is_empty(folder.path()));
}

TEST_CASE("what a format cannot hold is refused") {
  CHECK(dump_format("-") == DumpFormat::json);
  CHECK_THROWS_WITH(dump_format("a.png"), mentions(".json, .npy, .html or .svg"));
  auto map = make_map(4, {{0, {0, 1}}, {5, {2}}});
  CHECK_NOTHROW(check_dump(map, 4, "a.npy", 1 << 30));
  map.top_keys = 2;
  CHECK_THROWS_WITH(check_dump(map, 4, "a.npy", 1 << 30), mentions("`top_keys`"));
}

TEST_CASE("the size check refuses any limit that the file would pass, and none that is far above it") {
  auto map = make_map(200, {{0, {0, 1}}, {1, {0, 1}, 50}});
  const std::string name = GENERATE("a.json", "top.json", "a.npy");
  if (name == "top.json") map.top_keys = 30;
  const uint64_t size = dumped(map, name).size();
  CHECK_THROWS_WITH(check_dump(map, 200, name, size - 1), mentions("`heads`, `queries` answer or last"));
  CHECK_NOTHROW(check_dump(map, 200, name, 2 * size));
}
