#include "attn_run/base/input_file.h"
#include "attn_run/batch/run.h"
#include "attn_run/loader/loader.h"
#include "batch/file_names.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace attn_run::batch;

namespace {

// The first row's task runs for some steps, and all the others are done at once.
class SlowFirstRow final : public Workload {
 public:
  explicit SlowFirstRow(size_t result_bytes) : result_bytes_(result_bytes) {}

  RowOptions row_options() const override { return {}; }
  Json settings() const override { return Json::object(); }
  void read_cells(Json& /*fields*/) const override {}
  std::unique_ptr<Task> start(const Item& /*item*/) override {
    return std::make_unique<Step>(++started == 1 ? 3 : 0, result_bytes_);
  }

  size_t started = 0;

 private:
  struct Step final : Task {
    Step(size_t step_count, size_t result_bytes) : steps(step_count), bytes(result_bytes) {}

    bool advance(Runner& runner) override {
      if (steps-- == 0) return true;
      runner.add(job.emplace(std::vector<TokenId>{1}, Watcher()));
      return false;
    }
    Json result() const override { return {{"text", std::string(bytes, 'a')}}; }
    TokenCount tokens() const override { return {}; }
    std::span<const TokenId> prompt() const override { return {}; }

    size_t steps;
    size_t bytes;
    std::optional<Job> job;
  };

  size_t result_bytes_;
};

size_t rows_read_behind_a_slow_one(size_t result_bytes) {
  const test::TempFolder folder;
  std::string rows;
  for (int i = 0; i < 5000; ++i) rows += "{}\n";
  SlowFirstRow workload(result_bytes);
  Options options{.input = {.path = folder.write("in.jsonl", rows)}, .output = folder / "out.jsonl"};
  options.go_on = [&](const Tally& /*tally*/) { return workload.started == 0; };
  CHECK(run(load_model(test::fixture("gpt2")), workload, options, {}).done == 0);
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
