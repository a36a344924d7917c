// What is made to be shared names the model, and never the place where it lies.
#include <cstring>
#include <filesystem>

#include "attn_run/base/input_file.h"
#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

std::filesystem::path copy_of_gpt2(const std::filesystem::path& place) {
  create_directories(place);
  copy(fixture("gpt2"), place);
  return place;
}

Json dumped_name(const std::string& folder, const std::string& model, const std::string& home = "/nowhere") {
  return run_in_shell(R"(cd "$1" && HOME=$3 "$0" -t 1 -m "$2" -p a -n 0 --dump-attention -)",
                      {folder, model, home})
      .json()["model"];
}

// As an earlier release wrote it. The hash does not cover `source`.
std::string model_file_from(const std::string& source) {
  const std::string bytes = read_bytes(source_path("tests/frozen/0.1/exact.bin"));
  const size_t at = bytes.find(R"("source":"gemma3")");
  std::string entry = R"("source":")" + source + '"';
  const size_t old_size = std::string_view(R"("source":"gemma3")").size();
  constexpr size_t growth = 256;  // keeps the tensors aligned
  entry.resize(old_size + growth, ' ');
  std::string file = bytes.substr(0, at) + entry + bytes.substr(at + old_size);
  uint64_t header_size = 0;
  std::memcpy(&header_size, file.data(), sizeof header_size);
  header_size += growth;
  std::memcpy(file.data(), &header_size, sizeof header_size);
  return file;
}

}  // namespace

TEST_CASE("a folder is named by its last part, however it is typed") {
  const TempFolder folder;
  const std::string model = copy_of_gpt2(folder / "someone/tuned");
  std::filesystem::create_directory(model + "/logs");
  for (const std::string& typed : {model, model + "/", model + "/.", std::string("someone/tuned")})
    CHECK(dumped_name(folder.path(), typed) == "tuned");
  CHECK(dumped_name(model, ".") == "tuned");
  CHECK(dumped_name(model + "/logs", "..") == "tuned");
  CHECK(dumped_name(model, ".", model) == "model");
}

TEST_CASE("a snapshot in the Hub's cache is named by its id") {
  const TempFolder folder;
  const std::string snapshot = copy_of_gpt2(folder / "hub/models--org--small-1.5/snapshots/0123abcd");
  CHECK(dumped_name(folder.path(), snapshot) == "org/small-1.5");
  CHECK(dumped_name(snapshot, ".") == "org/small-1.5");
}

TEST_CASE("no dump, plot, report, result or converted model holds the model's path") {
  const TempFolder folder;
  const std::string model = copy_of_gpt2(folder / "someone/tuned");
  folder.write("someone/pairs.jsonl", R"({"clean":"a b","corrupt":"c b","answer":"a","wrong":"c"})");
  folder.write(
      "someone/calls.jsonl",
      R"({"custom_id":"a","method":"POST","url":"/v1/completions","body":{"prompt":"a","max_tokens":1}})");
  const std::string command = GENERATE(
      "-p a -n 1 --json --dump-attention out/a.json --dump-attention out/a.html --dump-attention out/a.svg",
      "-p a -n 1 --show-attention", "heads -p 'a b a' --plot out/a.svg", "heads -p 'a b a' --json",
      "patch --input $1/someone/pairs.jsonl --site z --plot out/a.svg",
      "batch --input $1/someone/calls.jsonl", "convert --precision exact --output out/m.bin", "info");
  CAPTURE(command);
  const std::string script = R"(set -e; shopt -s nullglob; cd "$1"; mkdir out; "$0" )" + command +
                             R"( -t 1 -m "$2"; cat /dev/null out/*)";
  const std::string written = run_in_shell(script, {folder.path(), model}).text();
  CHECK(!written.empty());
  CHECK(written.find("someone") == std::string::npos);
  CHECK(written.find(folder.path().filename()) == std::string::npos);
}

TEST_CASE("an old m.bin does not pass on the path in its source") {
  const auto [stored, shown] = GENERATE(table<std::string, std::string>({
      {"/home/someone/tuned/", "tuned"},
      {"../someone/tuned", "tuned"},
      {"./tuned", "tuned"},
      {"someone/tuned.gguf", "tuned.gguf"},
      {"/home/someone", "model"},
      {".", "model"},
      {"/home/someone/hub/models--org--name/snapshots/0123/q4/a.gguf", "org/name:q4/a.gguf"},
      {"org/name", "org/name"},
      {"org/name@v2:q4/a.gguf", "org/name@v2:q4/a.gguf"},
  }));
  CAPTURE(stored);
  const TempFolder folder;
  const std::string old = folder.write("old.bin", model_file_from(stored));
  const Json facts = run({"info", "-t", "1", "-m", old, "--json"}).json();
  CHECK(facts["model"] == "old.bin");
  CHECK(facts["source"] == shown);
  run({"convert", "-t", "1", "-m", old, "--precision", "exact", "--output", folder / "new.bin"}).text();
  CHECK(read_bytes(folder / "new.bin").find(R"("source":")" + shown + '"') != std::string::npos);
}
