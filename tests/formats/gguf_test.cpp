#include "attn_run/formats/gguf.h"

#include <cstring>
#include <random>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;

namespace {

std::filesystem::path sample_gguf() { return test::fixture("encodings.gguf"); }

template <class T>
std::string stored(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string text(const std::string& value) { return stored<uint64_t>(value.size()) + value; }

std::string header(uint64_t tensors, uint64_t keys, uint32_t version = 3) {
  return "GGUF" + stored(version) + stored(tensors) + stored(keys);
}

std::string u32_key(const std::string& name, uint32_t value) {
  return text(name) + stored(4U) + stored(value);
}

std::string record(uint64_t rows, uint64_t columns, uint32_t type, uint64_t offset = 0) {
  return text("w") + stored(2U) + stored(columns) + stored(rows) + stored(type) + stored(offset);
}

Gguf open_gguf_bytes(const std::string& content) {
  const test::TempFolder folder;
  return open_gguf(folder.write("m.gguf", content));
}

std::vector<float> decoded(const GgufTensor& tensor, Range rows) {
  std::vector<float> values(rows.size() * tensor.columns());
  tensor.decode(rows.begin, {values.data(), rows.size(), tensor.columns()});
  return values;
}

}  // namespace

TEST_CASE("every GGUF encoding decodes to the same bits as in the gguf package") {
  const Gguf file = open_gguf(sample_gguf());
  for (const std::string name : {"F32", "F16", "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL",
                                 "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"}) {
    const GgufTensor& tensor = file.tensors.at(name);
    const Bytes expected = file.tensors.at(name + ".expected").bytes;
    CAPTURE(name);
    CHECK(tensor.encoding->name == name);
    REQUIRE(tensor.shape == std::vector<size_t>{3, expected.size() / 12});
    for (const Range rows : {Range{0, 3}, Range{1, 2}, Range{2, 3}}) {
      const std::vector<float> values = decoded(tensor, rows);
      CHECK(std::memcmp(values.data(), &expected[rows.begin * tensor.columns() * 4], values.size() * 4) == 0);
    }
    CHECK_THROWS_AS(decoded(tensor, {2, 4}), std::out_of_range);
  }
}

TEST_CASE("GGUF metadata is read whatever its width, and refused if of another kind") {
  const Gguf file = open_gguf(sample_gguf());
  const std::map<std::string, int64_t> integers{{"u8", 200},       {"i8", -100},        {"u16", 60000},
                                                {"i16", -30000},   {"u32", 4000000000}, {"i32", -2000000000},
                                                {"u64", 1L << 40}, {"i64", -(1L << 40)}};
  for (const auto& [key, value] : integers) CHECK(file.find<int64_t>(key) == value);
  CHECK(file.find<double>("f32") == 0.25);
  CHECK(file.find<double>("f64") == 0.1);
  CHECK(file.find<double>("u8") == 200);
  CHECK(file.find<bool>("flag") == true);
  CHECK(file.find<std::string_view>("general.architecture") == "sample");
  CHECK(file.find_array<std::string_view>("texts") == std::vector<std::string_view>{"a", "", "né"});
  CHECK(file.find_array<int64_t>("integers") == std::vector<int64_t>{1, -2, 3});
  CHECK(file.find_array<double>("numbers") == std::vector<double>{0.5, -1.5});
  CHECK(file.find_array<bool>("flags") == std::vector<bool>{true, false});
  CHECK_FALSE(file.find<int64_t>("absent"));
  CHECK_THROWS_WITH(file.find<int64_t>("f32"), "f32 should hold a whole number");
  CHECK_THROWS_WITH(file.find<int64_t>("huge"), mentions("huge"));
  CHECK_THROWS_WITH(file.find<int64_t>("integers"), mentions("not an array of 3"));
  CHECK_THROWS_WITH(file.find_array<int64_t>("u8"), mentions("should hold an array"));
  CHECK_THROWS_WITH(file.find_array<double>("texts"), mentions("should hold a number"));
}

TEST_CASE("a GGUF file that we cannot use is refused with its cause") {
  const std::string data(200, '\0');
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer, not a GGUF file"},
      {header(0, 0, 1), "version 1"},
      {header(0, 0, 3 << 24), "big-endian"},
      {header(1L << 60, 0), "the limit is 65,536"},
      {header(0, 1) + stored(UINT64_MAX), "cut short"},
      {header(0, 1) + text("a") + stored(9U) + stored(4U) + stored(1UL << 62) + data, "cut short"},
      {header(0, 1) + text("a") + stored(9U) + stored(8U) + stored(1UL << 62) + data, "cut short"},
      {header(0, 1) + text("a") + stored(13U), "a has the unknown type 13"},
      {header(0, 2) + u32_key("a", 1) + u32_key("a", 1), "a appears twice"},
      {header(0, 1) + u32_key("split.count", 3), "split over 3 files"},
      {header(0, 1) + u32_key("general.alignment", 0), "not a power of two"},
      {header(1, 0) + record(1, 256, 16) + data, "tensor w is stored as IQ2_XXS"},
      {header(1, 0) + record(1, 1, 999) + data, "stored as type 999"},
      {header(1, 0) + record(2, 16, 8) + data, "rows of 16, but Q8_0 needs a multiple of 32"},
      {header(1, 0) + record(1L << 32, 1L << 32, 0) + data, "impossible shape"},
      {header(1, 0) + record(1, 0, 0) + data, "impossible shape"},
      {header(1, 0) + record(8, 8, 0) + data, "tensor w ends at byte 352, but the file has 265"},
      {header(2, 0) + record(1, 1, 0) + record(1, 1, 0) + data, "starts at offset 0, not 32"},
      {header(2, 0) + record(1, 1, 0) + record(1, 1, 0, 32) + data, "tensor w appears twice"}};
  for (const auto& [content, cause] : cases) {
    CHECK_THROWS_WITH(open_gguf_bytes(content), mentions("m.gguf") && mentions(cause));
  }
  CHECK(open_gguf_bytes(header(0, 0)).tensors.empty());
}

TEST_CASE("a GGUF header with a changed byte is refused or stays in bounds") {
  const std::string original = read_bytes(sample_gguf());
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    std::string content = original;
    content[random() % 2000] = static_cast<char>(random());
    try {
      const Gguf file = open_gguf_bytes(content);
      for (const auto& [name, tensor] : file.tensors) {
        REQUIRE(std::to_address(tensor.bytes.end()) <= std::to_address(file.file.bytes().end()));
        decoded(tensor, {0, tensor.rows()});
      }
    } catch (const Error& error) {
      REQUIRE_THAT(error.what(), mentions("m.gguf"));
    }
  }
}
