#include "attn_run/base/input_file.h"
#include "attn_run/batch/run.h"
#include "batch/file_names.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace attn_run::batch;

namespace {

// The first row's job runs for two steps, and all the others are done at once.
class SlowFirstRow final : public Workload {
 public:
  explicit SlowFirstRow(size_t result_bytes) : result_bytes_(result_bytes) {}

  RowOptions row_options() const override { return {}; }
  Json settings() const override { return Json::object(); }
  std::vector<Column> columns(const std::vector<std::string>& /*fields*/) const override { return {}; }
  void read_cells(Json& /*fields*/) const override {}
  Work start(const Item& /*item*/) override {
    Work work{.result = [this] { return Json{{"text", std::string(result_bytes_, 'a')}}; }};
    if (++started > 1) return work;
    work.parts.push_back({std::make_shared<Job>()});
    work.parts[0].job->add(std::vector<TokenId>(Decoder::usual_rows + 1, 1));
    return work;
  }

  size_t started = 0;

 private:
  size_t result_bytes_;
};

size_t rows_read_behind_a_slow_one(size_t result_bytes) {
  const test::TempFolder folder;
  std::string rows;
  for (int i = 0; i < 5000; ++i) rows += "{}\n";
  SlowFirstRow workload(result_bytes);
  Options options{.input = {.path = folder.write("in.jsonl", rows)}, .output = folder / "out.jsonl"};
  options.go_on = [&](const Tally& /*tally*/) { return workload.started == 0; };
  Engine engine({.model = test::fixture("gpt2"), .threads = 1});
  CHECK(run(engine, workload, options).done == 0);
  CHECK(read_bytes(options.output).empty());
  return workload.started;
}

}  // namespace

TEST_CASE("a run gets at most 4,096 results or 256 MiB ahead of the oldest unwritten one") {
  CHECK(rows_read_behind_a_slow_one(1) == 4096);
  CHECK(rows_read_behind_a_slow_one(size_t{16} << 20) == 1 + 16);
}

TEST_CASE("an id names its file if it is safe and new") {
  const std::vector<std::pair<Json, std::string>> cases{
      {"Größe 1", "Größe 1"},
      {"GRÖSSE 1", "GRÖSSE 1~2"},
      {7, "7"},
      {"7", "7~4"},
      {"7~4", "7_4~5"},
      {"../a/b", "_._a_b~6"},
      {"", "_~7"},
      {"-rf", "_rf~8"},
      {"a\nb", "a_nb~9"},
      {"a.NPY", "a.NPY~10"},
      {{1, 2}, "[1,2]"},
      {std::string(300, 'x'), std::string(100, 'x') + "~12"},
  };
  FileNames names;
  uint64_t number = 0;
  for (const auto& [id, name] : cases) {
    CHECK(names.claim(id, ++number) == name);
    CHECK(FileNames::could_have_made(name));
  }
  for (const char* name : {"", "../a", "a~/../b"}) CHECK(!FileNames::could_have_made(name));
}

TEST_CASE("a shard is I/N, with I below N") {
  CHECK(Shard::parse("03/16").index == 3);
  CHECK(Shard::parse("3/16").count == 16);
  for (const char* text : {"", "1", "1/", "/2", "2/2", "0/0", "-1/2", "1/2/3"})
    CHECK_THROWS_WITH(Shard::parse(text), mentions("I/N"));
}
