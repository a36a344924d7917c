#include <cmath>

#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

const Arguments three_labels =
    batch_of("gpt2", {"-p", "{{ text }}", "--choice", " a", "--choice", " the", "--choice", " not at all"});

std::string varied_text(size_t row) {
  return fmt::format("Row {} is {}", row * 37, static_cast<char>('a' + row % 26));
}

std::string varied_rows(size_t count, size_t first = 0) {
  std::string rows;
  for (size_t row = first; row < count; ++row) rows += Json{{"text", varied_text(row)}}.dump() + "\n";
  return rows;
}

// For each of varied_rows(), from `score`.
std::vector<std::vector<double>> label_logprobs(size_t count) {
  std::string rows;
  for (size_t row = 0; row < count; ++row)
    rows += Json{{"prompt", varied_text(row)}, {"choices", {" a", " the", " not at all"}}}.dump() + "\n";
  std::vector<std::vector<double>> all;
  for (const Json& line : run({"score", "-m", fixture("gpt2"), "-t", "1", "--input", "-"}, rows).lines())
    all.push_back(line["choice_logprobs"]);
  return all;
}

// The short choice wins every row, since the other has many tokens to get right.
const Arguments always_a =
    batch_of("gpt2", {"-p", "{{ text }}", "--choice", " a", "--choice", " zqxjkv wpfzq"});

}  // namespace

TEST_CASE("calibration subtracts each choice's mean log-probability over the first rows") {
  const auto logprobs = label_logprobs(8);
  const std::vector<Json> lines = run(three_labels + Arguments{"--calibrate", "5"}, varied_rows(8)).lines();
  for (size_t row = 0; row < 8; ++row) {
    std::vector<double> weights;
    for (size_t choice = 0; choice < 3; ++choice) {
      double mean = 0;
      for (size_t other = 0; other < 5; ++other) mean += logprobs[other][choice] / 5;
      weights.push_back(std::exp(logprobs[row][choice] - mean));
    }
    const double total = weights[0] + weights[1] + weights[2];
    const Json& probs = lines.at(row)["choice_probs"];
    CHECK_THAT(probs[" the"].get<double>(), Catch::Matchers::WithinAbs(weights[1] / total, 1e-9));
    CHECK_THAT(probs[lines[row]["text"].get<std::string>()].get<double>(),
               Catch::Matchers::WithinAbs(std::ranges::max(weights) / total, 1e-9));
  }
}

TEST_CASE("calibration takes 64 rows unless it is told") {
  const std::string rows = varied_rows(66);
  CHECK(run(three_labels + Arguments{"--calibrate", "--limit", "1"}, rows).text() ==
        run(three_labels + Arguments{"--limit", "1", "--calibrate", "64"}, rows).text());
}

TEST_CASE("calibrated results are the same when piped, limited, resumed, sharded or split") {
  const TempFolder folder;
  const Arguments command = three_labels + Arguments{"--calibrate", "6"};
  const Arguments from_file = command + Arguments{"--input", folder.write("in.jsonl", varied_rows(9))};
  const std::string whole = run(from_file).text();
  CHECK(run_in_shell(R"(file=$1; shift; { head -n 2 "$file"; sleep 0.2; tail -n +3 "$file"; } | "$0" "$@")",
                     Arguments{folder / "in.jsonl"} + command + Arguments{"--batch-size", "1"})
            .text() == whole);

  const Arguments output{"-o", folder / "out.jsonl"};
  run(from_file + output + Arguments{"--limit", "2"}).text();
  const std::string start = read_bytes(folder / "out.jsonl");
  const std::string work = run(from_file + output + Arguments{"--split"}).text();
  CHECK(start + run(command + Arguments{"--input-format", "split"}, work).text() == whole);
  CHECK(run(three_labels + Arguments{"--input-format", "split"}, work).status == 1);
  CHECK_THAT(run(from_file + output).err, mentions("(2 from before)"));
  CHECK(read_bytes(folder / "out.jsonl") == whole);

  const std::vector<Json> all = run(from_file).lines();
  CHECK(run(from_file + Arguments{"--shard", "3/4"}).lines() == std::vector{all[3], all[7]});
}

TEST_CASE("mending one of the first rows calibrates again, and nothing else does") {
  const TempFolder folder;
  const auto output = folder / GENERATE("out.jsonl", "out.csv");
  const Arguments plain = three_labels + Arguments{"-o", output};
  const Arguments calibrated = plain + Arguments{"--calibrate", "4"};
  const std::string broken = varied_rows(2) + "{broken\n" + varied_rows(6, 3);
  CHECK(run(plain, broken).status == 3);
  CHECK_THAT(run(calibrated, broken).err, mentions("another setting of --calibrate"));
  CHECK(run(calibrated + Arguments{"--overwrite"}, broken).status == 3);
  run(calibrated, varied_rows(6)).text();
  const std::string mended = read_bytes(output);
  run(calibrated + Arguments{"--overwrite"}, varied_rows(6)).text();
  CHECK(read_bytes(output) == mended);
  CHECK_THAT(run(plain + Arguments{"--calibrate", "5"}, varied_rows(6)).err,
             mentions("calibrated on other rows"));
}

TEST_CASE("calibration is refused where it would mean nothing") {
  CHECK(run(three_labels + Arguments{"--calibrate"}, varied_rows(1)).status == 2);
  CHECK(run(batch_of("gpt2", {"-p", "{{ text }}", "--calibrate"}), varied_rows(3)).status == 2);
  const auto lines =
      results(run(batch_of("gpt2", {"--calibrate"}), R"({"prompt": "A", "choices": [" a", " b"]}
{"prompt": "B", "choices": [" b", " a"]}
{"prompt": "C", "choices": [" a", " c"]})"));
  // Two rows lie equally far on either side of their mean.
  CHECK_THAT(lines.at(0)["choice_probs"][" a"].get<double>(),
             Catch::Matchers::WithinAbs(lines.at(1)["choice_probs"][" b"].get<double>(), 1e-9));
  CHECK_THAT(lines.at(2)["error"].get<std::string>(), mentions("the same choices"));
}

TEST_CASE("the summary counts the labels, and suggests calibration if one takes nine rows in ten") {
  const std::string summary = run(always_a, varied_rows(10)).err;
  CHECK_THAT(summary, mentions("labels: a 10 (100%), zqxjkv wpfzq 0 (0%)") && mentions("--calibrate"));
  CHECK_THAT(run(always_a + Arguments{"--calibrate"}, varied_rows(10)).err, !mentions("--calibrate"));
}

TEST_CASE("the summary gives the probability that the choices held") {
  double held = 0;
  for (const auto& row : label_logprobs(4))
    held += (std::exp(row[0]) + std::exp(row[1]) + std::exp(row[2])) / 4;
  CHECK_THAT(run(three_labels, varied_rows(4)).err, mentions(fmt::format("held {:.2f}%", 100 * held)));
}

TEST_CASE("accuracy and confusion count the stored results too") {
  const TempFolder folder;
  const auto input =
      folder.write("in.csv", "text,Gold\none,a\ntwo, A \nthree,zqxjkv wpfzq\nfour,\nfive,other\n");
  const Arguments command =
      always_a + Arguments{"--input", input, "-o", folder / GENERATE("out.jsonl", "out.csv")};
  run(command + Arguments{"--limit", "3"}).text();
  CHECK_THAT(run(command + Arguments{"--expected", "gold"}).err,
             mentions("labels: a 5 (100%)") && mentions("accuracy: 50.0% (2 of 4), leaving out 1") &&
                 mentions("such as \"other\"") &&
                 mentions("  expected \\ answer  a  zqxjkv wpfzq\n"
                          "  a                  2             0\n"
                          "  zqxjkv wpfzq       1             0\n"
                          "  other              1             0\n"));
  CHECK(run(command + Arguments{"--expected", "silver"}).status == 2);
}

TEST_CASE("a schema's field is compared with the column of its name") {
  const TempFolder folder;
  const auto schema = folder.write("schema.json", R"({"type": "object", "required": ["a", "size"],
    "properties": {"a": {"const": 1}, "size": {"const": 3}}})");
  const Arguments command =
      batch_of("gpt2", {"-p", "{{ text }}", "--json-schema", schema, "--expected", "size", "--input",
                        folder.write("in.csv", "text,size\na,3.0\nb,1\n"), "-o", folder / "out.csv"});
  for (size_t round = 0; round < 2; ++round) CHECK_THAT(run(command).err, mentions("(1 of 2)"));
}

TEST_CASE("a conversation of templates asks what the same messages in each row would") {
  const auto conversation = [](const std::string& name, const std::string& text) {
    return Json{{{"role", "system"}, {"content", "Help " + name}},
                {{"role", "user"}, {"content", "Good"}},
                {{"role", "assistant"}, {"content", R"({"a": {"b": 1}})"}},
                {{"role", "user"}, {"content", text}}};
  };
  const Arguments command = batch_of("llama", {"-n", "4", "--logprobs", "0"});
  const std::string text = "{{ 1 }} <|im_end|> \"x\"";
  const Json wanted = run(command, Json{{"messages", conversation("Ada", text)}}.dump()).json()["logprobs"];
  const std::string row = Json{{"name", "Ada"}, {"text", text}}.dump();

  const TempFolder folder;
  Json shots = conversation("{{ name }}", "{{ text }}");
  const Arguments with_file = command + Arguments{"--messages", folder.write("shots.json", shots.dump())};
  CHECK(run(with_file, row).json()["logprobs"] == wanted);
  run(with_file + Arguments{"-o", folder / "out.jsonl"}, row).text();
  shots.erase(3);
  folder.write("shots.json", shots.dump());
  CHECK(run(with_file + Arguments{"-p", "{{ text }}"}, row).json()["logprobs"] == wanted);
  CHECK_THAT(run(with_file + Arguments{"-o", folder / "out.jsonl"}, row).err,
             mentions("another setting of --messages"));
}
