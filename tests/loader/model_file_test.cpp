// m.bin notices damage, and grows without breaking the files that exist.
#include <fstream>

#include "attn_run/base/hash.h"
#include "attn_run/base/input_file.h"
#include "model_copy.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

// A released file, which records no links, or the same model as it is saved now.
std::filesystem::path mixed_model_file(const TempFolder& folder, bool released) {
  const auto frozen = source_path("tests/frozen/0.1/mixed.bin");
  if (released) return folder.write("m.bin", read_bytes(frozen));
  OutputFile out(folder / "m.bin");
  save_model(load_model(frozen), out);
  out.commit();
  return folder / "m.bin";
}

// Changes the description as another version would write it, with the hash that docs/models.md defines.
void redescribe(const std::filesystem::path& path, const std::function<void(Json&)>& change) {
  rewrite(path, [&](Safetensors& file) {
    Json description = parse_json(file.metadata["model"]);
    change(description);
    uint64_t hash = hash_text(file.metadata["model"] = description.dump(1));
    for (const auto& [name, tensor] : file.tensors) hash = hash_bytes(tensor.bytes, hash_text(name, hash));
    file.metadata["hash"] = fmt::format("{:016x}", hash);
    file.metadata.erase("links");
  });
}

}  // namespace

TEST_CASE("one flipped bit in any tensor or setting of m.bin is noticed") {
  const TempFolder folder;
  const auto path = mixed_model_file(folder, GENERATE(true, false));
  const std::string bytes = read_bytes(path);
  const Safetensors file = open_safetensors(path);
  std::vector<size_t> places{bytes.find_first_of("0123456789", bytes.find("norm_epsilon")),
                             bytes.find("\"hash\":\"") + 9};
  for (const auto& [name, tensor] : file.tensors) {
    places.push_back(&tensor.bytes[hash_text(name) % tensor.bytes.size()] - file.file.bytes().data());
  }
  for (const size_t place : places) {
    std::string damaged = bytes;
    damaged[place] ^= 1;
    CHECK_THROWS_WITH(load_model(folder.write("damaged.bin", damaged), {.compute = {1 + place % 2}}),
                      mentions("is damaged"));
  }
}

TEST_CASE("the hash of m.bin is of its stored bytes, however its description is spelt") {
  const TempFolder folder;
  const auto path = mixed_model_file(folder, true);
  redescribe(path, [](Json& /*description*/) {});
  CHECK(load_model(path).precision == "q8");
}

TEST_CASE("what a newer version added to m.bin is refused, not passed over") {
  const TempFolder folder;
  const auto path = mixed_model_file(folder, false);
  CHECK(parse_json(open_safetensors(path).metadata["model"])["formats"]["layers.1.up.panels"] == "q8");
  const std::string place =
      GENERATE("/score_floor", "/layers/1/mixer", "/activation", "/formats/layers.1.up.panels");
  redescribe(path, [&](Json& description) { description[Json::json_pointer(place)] = "novel"; });
  CHECK_THROWS_WITH(load_model(path), mentions("made by a newer attn-run"));
}

TEST_CASE("a model stops running once its file is written to, but not if the file is replaced") {
  const TempFolder folder;
  const auto path = mixed_model_file(folder, true);
  last_write_time(path, last_write_time(path) - std::chrono::seconds(1));  // a clock may tick slowly
  const Model model = load_model(path);
  const auto before = logits(model.weights, {1, 2});
  SECTION("written to") {
    std::fstream(path, std::ios::in | std::ios::out).seekp(100000) << std::string(1000, '\0');
    CHECK_THROWS_WITH(logits(model.weights, {1, 2}), mentions("m.bin was written to"));
  }
  SECTION("replaced") {
    rename(folder.write("new.bin", "other"), path);
    CHECK(logits(model.weights, {1, 2}) == before);
  }
}
