#include "attn_run/formats/rows.h"
#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

const std::string awkward_rows =
    "id,text,note\n"
    "123456789012345678901234567890,\"Größe, \"\"groß\"\"\nand more\",=1+1\n"
    "007,日本語,-5\n"
    "-x,plain,\n";

const Arguments yes_or_no{"-p", "{{ text }}", "--choice", " yes", "--choice", " no"};

// An input file, and a table of its results.
struct TableRun {
  TableRun(std::string_view input_name, std::string_view rows, const Arguments& options,
           std::string_view name = "out.csv")
      : input(folder.write(input_name, rows)),
        output(folder / name),
        command(batch_of("gpt2", options) + Arguments{"--input", input}) {}

  Outcome go(const Arguments& more = {}) const { return run(command + Arguments{"-o", output} + more); }
  std::string stored() const { return read_bytes(output); }
  std::string header() const { return stored().substr(3, stored().find('\n') - 3); }
  void store(std::string_view bytes) const { folder.write(output.filename().string(), bytes); }

  std::string unbroken(const Arguments& more = {}) const {
    const auto other = folder / ("other" + output.extension().string());
    run(command + more + Arguments{"-o", other, "--overwrite"});
    return read_bytes(other);
  }

  std::vector<Json> rows() const {
    RowReader reader(output, {});
    std::vector<Json> all;
    while (const auto row = reader.read()) all.push_back(row->fields);
    return all;
  }

  TempFolder folder;
  std::filesystem::path input;
  std::filesystem::path output;
  Arguments command;
};

}  // namespace

TEST_CASE("a table has the row's own columns, the answer and each choice's probability") {
  const TableRun table("in.csv", awkward_rows, yes_or_no, GENERATE("out.csv", "OUT.CSV", "out.Tsv"));
  table.go().text();
  CHECK_THAT(table.stored(), Catch::Matchers::StartsWith(
                                 table.output.extension() == ".Tsv" ? "\uFEFFid\ttext\t" : "\uFEFFid,text,"));
  const std::vector<Json> lines = run(table.command).lines();
  const std::vector<Json> rows = table.rows();
  REQUIRE(rows.size() == 3);
  for (size_t i = 0; i < rows.size(); ++i) {
    CHECK(rows[i]["text"] == lines[i]["meta"]["text"]);
    CHECK(rows[i]["answer"] == lines[i]["text"]);
    CHECK(std::stod(rows[i]["p_no"].get<std::string>()) == lines[i]["choice_probs"][" no"]);
    CHECK(rows[i]["error"] == "");
  }
  CHECK(rows[0]["id"] == "123456789012345678901234567890");
  CHECK(rows[0]["note"] == "'=1+1");
  CHECK(rows[1]["note"] == "-5");
}

TEST_CASE("a table has a column for each top-level field, and no two titles are alike") {
  const TempFolder folder;
  const auto schema = folder.write("schema.json", R"({"$ref": "#/$defs/a", "$defs": {"a": {"type": "object",
    "properties": {"size": {"const": -3}, "Text": {"const": "=A1"}, "error": {"const": [1]}},
    "required": ["size", "Text", "error"]}}})");
  const TableRun table("in.csv", "text,answer,Check\nHi,mine,1\n",
                       {"-p", "{{ text }}", "--json-schema", schema});
  table.go().text();
  CHECK(table.header() ==
        R"(id,text,row_answer,row_Check,answer,size,answer_Text,answer_error,error,"check")");
  const Json row = table.rows().at(0);
  CHECK(row["row_answer"] == "mine");
  CHECK(row["size"] == "-3");
  CHECK(row["answer_Text"] == "'=A1");
  CHECK(row["answer_error"] == "[1]");
}

TEST_CASE("a table has the fields of all rows of JSON, or those that are kept") {
  std::string rows;
  for (size_t i = 0; i < 5000; ++i) rows += "{\"text\": \"a\"}\n";
  const TableRun table("in.jsonl", rows + R"({"text": "b", "late": 1})",
                       yes_or_no + Arguments{"--limit", "1"});
  table.go().text();
  CHECK(table.header() == R"(id,text,late,answer,p_yes,p_no,error,"check")");
  table.go({"--overwrite", "--keep", "late"}).text();
  CHECK(table.header() == R"(id,late,answer,p_yes,p_no,error,"check")");
}

TEST_CASE("a table's columns follow the rows that are mended or added") {
  const std::string first = "{\"text\": \"a\\nb\", \"n\": -1}\n";
  const std::string last = "{\"text\": \"c\"}\n{\"n\": 2}\n";
  const TableRun table("in.jsonl", first + "{\"txet\": \"b\"}\n" + last, yes_or_no);
  CHECK(table.go().status == 3);
  const std::string before = table.stored();
  CHECK(table.header() == R"(id,text,n,txet,answer,p_yes,p_no,error,"check")");

  table.folder.write("in.jsonl", first + "{\"text\": \"b\"}\n{\"text\": \"changed\"}\n");
  CHECK(table.go().status == 1);
  CHECK(table.stored() == before);

  table.folder.write("in.jsonl", first + "{\"text\": \"b\"}\n" + last + "{\"text\": \"d\", \"late\": 1}\n");
  table.store(before.substr(0, before.size() - GENERATE(0U, 7U)));
  CHECK_THAT(table.go().err, mentions("5 done, 1 failed (2 from before)"));
  CHECK(table.header() == R"(id,text,n,late,answer,p_yes,p_no,error,"check")");
  CHECK(table.stored() == table.unbroken());
}

TEST_CASE("where a table's header must stay, a row with another field fails until it can change") {
  const TableRun table("in.jsonl", "{\"text\": \"a\"}\n", yes_or_no);
  table.go().text();
  table.folder.write("in.jsonl", "{\"text\": \"a\"}\n{\"text\": \"b\", \"late\": 1}\n{\"text\": \"c\"}\n");
  CHECK(table.go({"--limit", "3"}).status == 3);
  CHECK_THAT(table.rows().at(1)["error"].get<std::string>(), mentions("\"late\""));
  table.go().text();
  CHECK(table.stored() == table.unbroken());
}

TEST_CASE("a table that is cut anywhere resumes to the same bytes") {
  const TableRun table("in.csv", awkward_rows,
                       {"-p", "{{ text }}", "-n", "3", "--samples", "2", "--temp", "1"});
  const std::string whole = table.unbroken();
  std::vector<size_t> cuts{1, whole.size() - 1, whole.size()};
  for (size_t at = 0; at < whole.size() / 2; ++at) {
    if (whole[at] == '\n' || at % 41 == 0) cuts.push_back(at + 1);
  }
  for (const size_t cut : cuts) {
    CAPTURE(cut);
    table.store(whole.substr(0, cut) + std::string(cut % 2 == 0 && cut < whole.size() ? 5 : 0, '\0'));
    table.go().text();
    CHECK(table.stored() == whole);
  }
  CHECK_THAT(table.go().err, mentions("(6 from before)"));
}

TEST_CASE("a table resumes with the seed that it drew") {
  const TableRun table("in.csv", awkward_rows,
                       {"-p", "{{ text }}", "-n", "3", "--temp", "1", "--seed", "random"});
  table.go().text();
  const std::string whole = table.stored();
  table.store(whole.substr(0, whole.size() - 9));
  table.go().text();
  CHECK(table.stored() == whole);
}

TEST_CASE("a table's failed rows are mended, by a better row or by the setting that they ask for") {
  std::string long_text;
  for (size_t i = 0; i < 600; ++i) long_text += "x7 ";
  const std::string rest = "\n{\"text\": \"" + long_text + "\"}\n{\"text\": \"c\"}\n";
  const TableRun table("in.jsonl", "{\"text\": \"a\"}\n{broken" + rest, {"-p", "{{ text }}", "-n", "4"});
  CHECK(table.go().status == 3);
  CHECK_THAT(table.go().err, mentions("2 of 4 lines failed. The first: line 2"));
  table.folder.write("in.jsonl", "{\"text\": \"a\"}\n{\"text\": \"b\"}" + rest);
  const Outcome mended = table.go({"--truncate", "text"});
  CHECK(mended.status == 0);
  CHECK_THAT(mended.err, mentions("(2 from before)"));
  CHECK(table.stored() == table.unbroken({"--truncate", "text"}));
}

TEST_CASE("the shards of a table have its header and its rows") {
  const TableRun table("in.csv", awkward_rows, yes_or_no);
  table.go().text();
  const std::vector<Json> all = table.rows();
  table.go({"--overwrite", "--shard", "0/2"}).text();
  CHECK(table.rows() == std::vector{all[0], all[2]});
  CHECK(table.go({"--split"}).status == 2);
}

TEST_CASE("a file that is not this command's table is refused, and stays whole") {
  const TableRun table("in.csv", awkward_rows, yes_or_no);
  const std::string whole = table.unbroken();
  const auto changed = [&](std::string_view from, std::string_view to) {
    return std::string(whole).replace(whole.find(from), from.size(), to);
  };
  for (const std::string& bytes :
       {awkward_rows, whole.substr(3), changed("\n", "\r\n"), changed("\"007\"", "0\"7"),
        changed("\"007\"", "\"007"), changed("\"007\"", "7"), changed("p_yes", "yes"),
        table.unbroken({"--choice", " maybe"}), table.unbroken({"--keep", "note"}),
        table.unbroken({"--bos"})}) {
    CAPTURE(bytes);
    table.store(bytes);
    const Outcome outcome = table.go();
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, mentions("Nothing was changed"));
    CHECK(table.stored() == bytes);
  }
}

TEST_CASE("JSON Lines under a table's name, as a release wrote them, go on as JSON Lines") {
  const auto frozen = source_path("tests/frozen/0.1");
  const std::string whole = read_bytes(frozen / "mixed.results.jsonl");
  const TempFolder folder;
  const auto output = folder.write(GENERATE("out.csv", "out.parquet"), whole.substr(0, whole.find('\n') + 9));
  run({"batch", "-m", frozen / "mixed.bin", "-t", "1", "--input", frozen / "requests.jsonl", "--seed", "7",
       "-o", output})
      .text();
  CHECK(read_bytes(output) == whole);
}

TEST_CASE("a format that cannot be resumed is refused with the command that makes it") {
  const auto [name, recipe] = GENERATE(table<std::string, std::string>(
      {{"a.parquet", "a.parquet' (FORMAT parquet)"}, {"a.XLSX", "(FORMAT xlsx"}, {"a.csv.gz", "\ngzip '"}}));
  const TempFolder folder;
  const Outcome outcome = run({"batch", "-m", "no-such-model.bin", "-o", folder / name});
  CHECK(outcome.status == 2);
  CHECK_THAT(outcome.err, mentions(recipe));
  CHECK_FALSE(exists(folder / name));
}

TEST_CASE("scores can be a table too") {
  const TempFolder folder;
  const Arguments score{"score",
                        "-m",
                        fixture("gpt2"),
                        "-t",
                        "1",
                        "--input",
                        folder.write("in.csv", "prompt,continuation\nIt is, cold\n")};
  run(score + Arguments{"-o", folder / "out.csv"}).text();
  CHECK_THAT(read_bytes(folder / "out.csv"),
             mentions("\n1,It is,\" cold\"," + run(score).json()["logprob"].dump() + ","));
  CHECK_THAT(run(score + Arguments{"-o", folder / "out.csv"}).err, mentions("(1 from before)"));
}
