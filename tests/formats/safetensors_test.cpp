#include "attn_run/formats/safetensors.h"

#include <random>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace std::string_literals;

namespace {

std::string file_with(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

Safetensors open_content(const std::string& content) {
  const test::TempFolder folder;
  return open_safetensors(folder.write("model.safetensors", content));
}

std::string_view text_of(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

const std::string two_tensors =
    file_with(R"({"__metadata__":{"format":"pt"},"mask":{"dtype":"BOOL","shape":[3],"data_offsets":[10,13]},)"
              R"("w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8],"note":[{"shape":-1}]},)"
              R"("scalar":{"dtype":"BF16","shape":[],"data_offsets":[8,10]},)"
              R"("empty":{"dtype":"F16","shape":[0,4],"data_offsets":[8,8]}} )",
              "\0\0\x80\x3F\0\0\0\xC0\x40\x40xyz"s);

}  // namespace

TEST_CASE("safetensors are read in any order and alignment, with scalars, empty and unknown types") {
  const Safetensors file = open_content(two_tensors);
  CHECK(file.metadata == Metadata{{"format", "pt"}});
  REQUIRE(file.tensors.size() == 4);
  const Tensor& weights = file.tensors.at("w");
  REQUIRE(reinterpret_cast<uintptr_t>(weights.bytes.data()) % 2 == 1);
  CHECK(weights.shape == std::vector<size_t>{1, 2});
  std::vector<float> values(2);
  widen(weights.type, weights.bytes, values);
  CHECK(values == std::vector<float>{1, -2});
  CHECK(file.tensors.at("scalar").type == DType::bf16);
  CHECK(file.tensors.at("empty").bytes.empty());
  CHECK(file.tensors.at("mask").type == DType::other);
  CHECK(text_of(file.tensors.at("mask").bytes) == "xyz");
}

TEST_CASE("a safetensors file of the wrong length is refused with both sizes") {
  CHECK_THROWS_WITH(open_content(two_tensors.substr(0, two_tensors.size() - 1)),
                    mentions(fmt::format("model.safetensors is cut short: tensor mask ends at byte {}, but "
                                         "the file has {}. Download it again.",
                                         two_tensors.size(), two_tensors.size() - 1)));
  CHECK_THROWS_WITH(open_content(two_tensors.substr(0, 20)), mentions("cut short: its header ends"));
  CHECK_THROWS_WITH(open_content(two_tensors + "x"), mentions("its tensors end at byte"));
  CHECK_THROWS_WITH(open_content("\1\0\0\x10\0\0\0\0{}"s), mentions("limit of 256 MiB"));
}

TEST_CASE("a file that is not safetensors is named for what it is") {
  CHECK_THROWS_WITH(open_content(""), mentions("is empty"));
  CHECK_THROWS_WITH(open_content("version https://git-lfs.github.com/spec/v1\n"), mentions("git lfs pull"));
  CHECK_THROWS_WITH(open_content("PK\3\4\0\0\x08\x08\0\0\0\0"s), mentions("PyTorch checkpoint"));
  CHECK_THROWS_WITH(open_content("\x80\2\x8A\nl\xFC\x9C"
                                 "F\xF9"),
                    mentions("pickle"));
  CHECK_THROWS_WITH(open_content("<!doctype html>"), mentions("web page"));
  CHECK_THROWS_WITH(open_content(R"({"text":{"a":1}})"), mentions("JSON text"));
  CHECK_THROWS_WITH(open_content("hi\x1B"), mentions(R"(starts with "hi\u001b")"));
}

TEST_CASE("a damaged safetensors header is refused with its cause") {
  const auto tensor = [](const std::string& shape, const std::string& offsets) {
    return R"("a":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {tensor("[3]", "[0,8]"), "has 8 bytes, but F32 of shape [3] needs 12"},
      {tensor("[4611686018427387906]", "[0,8]"), "impossibly large"},
      {tensor("[2]", "[18446744073709551608,0]"), "impossible offsets"},
      {tensor("[-2]", "[0,8]"), "malformed \"shape\""},
      {tensor("[[2]]", "[0,8]"), "malformed \"shape\""},
      {tensor("{\"x\":2}", "[0,8]"), "malformed \"shape\""},
      {tensor("[2]", "[0,8,8]"), "malformed \"data_offsets\""},
      {tensor("[2]", "[0]"), "two \"data_offsets\""},
      {tensor("[1]", "[4,8]"), "starts at offset 4, but the data before it ends at 0"},
      {tensor("[2]", "[0,8]") + "," + tensor("[1]", "[4,8]"), "before it ends at 8"},
      {tensor("[1]", "[0,4]") + "," + tensor("[1]", "[4,8]"), "appears twice"},
      {R"("a":[1])", "not described by an object"},
      {R"("__metadata__":{"n":1})", "object of strings"},
      {R"("a":{"x":)" + std::string(300, '['), "nested deeper"},
      {R"("a")", "not valid JSON"}};
  for (const auto& [members, cause] : cases) {
    CHECK_THROWS_WITH(open_content(file_with("{" + members + "}", "12345678")), mentions(cause));
  }
}

TEST_CASE("a safetensors file with a changed byte is refused or stays in bounds") {
  std::mt19937 random(1);
  const std::string_view alphabet = "0189[]{},:\"-\xFF";
  for (int trial = 0; trial < 500; ++trial) {
    std::string content = two_tensors;
    content[random() % content.size()] = alphabet[random() % alphabet.size()];
    try {
      const Safetensors file = open_content(content);
      for (const auto& [name, tensor] : file.tensors) {
        REQUIRE(std::to_address(tensor.bytes.end()) <= std::to_address(file.file.bytes().end()));
      }
    } catch (const Error& error) {
      REQUIRE_THAT(error.what(), mentions("model.safetensors"));
    }
  }
}

TEST_CASE("written tensors start on a page and follow in the order of their names") {
  const test::TempFolder folder;
  const std::string first = "abcd", second = "xy";
  OutputFile out(folder / "m.bin");
  write_safetensors(out,
                    {{"z\"", {DType::i8, {2, 1}, std::as_bytes(std::span(second))}},
                     {"a", {DType::f32, {}, std::as_bytes(std::span(first))}}},
                    {{"template", "é\n"}});
  out.commit();
  std::string header = R"({"__metadata__":{"template":"é\n"},)"
                       R"("a":{"dtype":"F32","shape":[],"data_offsets":[0,4]},)"
                       R"("z\"":{"dtype":"I8","shape":[2,1],"data_offsets":[4,6]}})";
  header.resize(4096 - 8, ' ');
  CHECK(read_bytes(folder / "m.bin") == file_with(header, "abcdxy"));
}
