// What embed and classify do with rows and files. tests/reference/test_embed.py checks their numbers.
#include <cmath>
#include <cstring>

#include "batch_support.h"

namespace attn_run::test {
namespace {

using Vectors = std::vector<std::vector<float>>;

// The fixture mpnet has no sentence-transformers files, and gives 36 numbers.
Arguments embed_with(const Arguments& more, const std::filesystem::path& model = fixture("mpnet")) {
  return Arguments{"embed", "-m", model, "-t", "1"} + more;
}

std::string text_number(size_t i) {
  return "Text " + std::string(i * 37 % 90, static_cast<char>('a' + i % 26));
}

// Row `broken` has no text.
std::string text_rows(Range numbers, std::optional<size_t> broken = {}) {
  std::string rows;
  for (const size_t i : numbers.indices())
    rows +=
        Json{{"id", "t" + std::to_string(i)}, {i == broken ? "txet" : "text", text_number(i)}}.dump() + "\n";
  return rows;
}

Vectors vectors_in(const std::vector<Json>& lines) {
  Vectors all;
  for (const Json& line : lines) all.push_back(line.value("embedding", std::vector<float>()));
  return all;
}

// As many rows as the header says. One of NaN is empty.
Vectors load_array(const std::filesystem::path& path) {
  const std::string file = read_bytes(path);
  const size_t start = file.find('\n') + 1;
  const size_t shape = file.find("'shape': (") + 10;
  const size_t columns = std::stoul(file.substr(file.find(',', shape) + 1));
  Vectors all(std::stoul(file.substr(shape)), std::vector<float>(columns));
  REQUIRE(file.size() >= start + all.size() * columns * 4);
  for (size_t row = 0; row < all.size(); ++row) {
    std::memcpy(all[row].data(), &file[start + row * columns * 4], columns * 4);
    if (std::ranges::all_of(all[row], [](float value) { return std::isnan(value); })) all[row].clear();
  }
  return all;
}

struct ArrayRun {
  TempFolder folder;
  std::filesystem::path array = folder / "v.npy";
  std::filesystem::path lines = folder / "v.npy.jsonl";

  Outcome on(const std::string& rows, const Arguments& more = {}) const {
    return run(embed_with(Arguments{"--input", folder.write("rows.jsonl", rows), "-o", array} + more));
  }
  void check_is_as_json_lines(const std::string& rows) const {
    CHECK(load_array(array) == vectors_in(results(run(embed_with({}), rows))));
  }
};

TEST_CASE("a text's vector does not depend on its neighbours, the threads or the CPU, in q8 either") {
  const TempFolder folder;
  run({"convert", "-m", fixture("mpnet"), "-t", "1", "--precision", "q8", "-o", folder / "m.bin"}).text();
  const std::string rows = text_rows({0, 80});
  for (const auto& model : {fixture("mpnet"), folder / "m.bin"}) {
    const Outcome together = run(embed_with({}, model), rows);
    CHECK(run(embed_with({"-t", "3"}, model), rows).text() == together.text());
    CHECK(run(embed_with({"--batch-size", "1", "--cache-size", "1MB"}, model), rows).text() ==
          together.text());
    const Json facts = run({"info", "--json", "-m", model}).json();
    for (const std::string& target : facts["cpu_targets"].get<Arguments>()) {
      const Arguments alone =
          Arguments{"env", "ATTN_RUN_CPU=" + target, program()} + embed_with({"-p", text_number(77)}, model);
      CHECK(Process(alone).wait().json()["embedding"] == together.lines()[77]["embedding"]);
    }
  }
}

TEST_CASE("texts that threads take apart come back in order, as when a team runs each alone") {
  // Many lengths, from less than a page's share to more than a page, and several steps of them.
  std::string rows;
  for (size_t i = 0; i < 300; ++i)
    rows += Json{{"text", text_number(i).substr(0, i % 3 == 0 ? 1 : 99)}}.dump() + "\n";
  const auto with = [&](const char* command, const char* model, const Arguments& more) {
    return run(Arguments{command, "-m", fixture(model)} + more, rows).text();
  };
  for (const auto& [command, model] : {std::pair{"embed", "mpnet"}, {"classify", "bert_labels"}}) {
    const std::string alone = with(command, model, {"-t", "2", "--cache-size", "200KB"});
    for (const char* threads : {"1", "2", "3"}) CHECK(with(command, model, {"-t", threads}) == alone);
  }
}

TEST_CASE("a decoder's vector does not depend on how steps cut its text, or on its neighbours' pages") {
  const TempFolder model;
  std::filesystem::copy(fixture("qwen3"), model.path());
  const std::string plain_hash = run({"info", "--json", "-m", model.path()}).json()["hash"];
  model.write("modules.json", R"([{"path": "", "type": "sentence_transformers.models.Transformer"},
                                  {"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}])");
  std::string rows;
  for (size_t i = 0; i < 12; ++i) rows += Json{{"text", std::string(60 + i * 31, 'z') + "!"}}.dump() + "\n";
  for (const char* mode : {R"("lasttoken")", R"(["mean", "cls", "max"])"}) {
    model.write("1_Pooling/config.json", fmt::format(R"({{"pooling_mode": {}}})", mode));
    const Outcome together = run(embed_with({}, model.path()), rows);
    CHECK(run(embed_with({"--batch-size", "1"}, model.path()), rows).text() == together.text());
  }
  // Stored results of batch hold that hash.
  CHECK(run({"info", "--json", "-m", model.path()}).json()["hash"] == plain_hash);
}

TEST_CASE("-p is one text, or with rows a template") {
  const Json alone = run(embed_with({"-p", "Hi, {{ name }}"})).json();
  CHECK(!alone.contains("id"));
  const Json filled = run(embed_with({"-p", "Hi, {{ name }}"}), R"({"name": "{{ name }}"})").json();
  CHECK(filled["embedding"] == alone["embedding"]);
  CHECK(run(embed_with({"--prefix", "Hi, ", "-p", "{{ name }}"})).json() == alone);
  CHECK_THAT(run(embed_with({"-p", "Hi", "--limit", "5"}), "{}").err, mentions("names no field"));

  const auto lines = results(run(embed_with({}), "{\"text\":null}\n{\"text\":[\"a\"]}\n{\"text\":\"\"}"));
  CHECK_THAT(lines[0]["error"], mentions("has no text"));
  CHECK_THAT(lines[1]["error"], mentions("expected one text"));
  CHECK(lines[2]["tokens"] == 2);
}

TEST_CASE("texts that are cut say so, and the summary counts them, also those from before") {
  const TempFolder folder;
  const std::string rows = "short\n" + std::string(40, '#') + "\n" + std::string(50, '#');
  for (const char* output : {"out.jsonl", "out.jsonl", "out.csv", "out.csv", "out.npy", "out.npy"}) {
    const Arguments cut{"--input", folder.write("in.txt", rows), "--max-length", "12", "-o", folder / output};
    CHECK_THAT(run(embed_with(cut)).err, mentions("2 of 3 rows were too long"));
  }
  CHECK_THAT(read_bytes(folder / "out.jsonl"), mentions(R"("tokens":12,"truncated_tokens":40})"));
}

TEST_CASE("an array has a row for each line, and NaN for one that failed until it is mended") {
  const ArrayRun job;
  CHECK(job.on(text_rows({0, 9}, 4)).status == 3);
  job.check_is_as_json_lines(text_rows({0, 9}, 4));
  CHECK(load_array(job.array)[4].empty());

  SECTION("in its place") {
    CHECK_THAT(job.on(text_rows({0, 12})).err, mentions("12 done, 0 failed (8 from before)"));
    job.check_is_as_json_lines(text_rows({0, 12}));
  }
  SECTION("by leaving it out, which moves the later rows") {
    const std::string rest = text_rows({0, 4}) + text_rows({5, 9});
    CHECK(job.on(rest).status == 0);
    job.check_is_as_json_lines(rest);
  }
}

TEST_CASE("an array resumes from wherever either file was cut or damaged") {
  const ArrayRun job;
  const std::string rows = text_rows({0, 10});
  job.on(rows).text();
  const std::string array = read_bytes(job.array);
  const std::string lines = read_bytes(job.lines);
  const std::string zeroed = std::string(array).replace(700, 50, 50, '\0');
  for (const auto& [one, other] : {std::pair{array, lines.substr(0, 333)},
                                   {array, ""},
                                   {array.substr(0, 1000), lines},
                                   {zeroed, lines},
                                   {"", lines},
                                   {array + "more", lines}}) {
    job.folder.write("v.npy", one);
    job.folder.write("v.npy.jsonl", other);
    job.on(rows).text();
    CHECK(read_bytes(job.array) == array);
    CHECK(read_bytes(job.lines) == lines);
  }
  job.on(rows, {"--limit", "3"}).text();
  CHECK(read_bytes(job.array) == array);
}

TEST_CASE("an array that this command would not write stays as it is") {
  const ArrayRun job;
  const std::string rows = text_rows({0, 3});
  job.on(rows).text();
  const std::string array = read_bytes(job.array);
  CHECK_THAT(job.on(rows, {"--prefix", "query: "}).err, mentions("another setting of --prefix"));
  CHECK_THAT(job.on(rows, {"--dimensions", "8"}).err, mentions("not of vectors of 8 numbers"));
  CHECK_THAT(job.on(text_rows({1, 4})).err, mentions("cannot resume"));
  std::filesystem::remove(job.lines);
  for (int time = 0; time < 2; ++time) CHECK_THAT(job.on(rows).err, mentions("v.npy.jsonl is not beside it"));
  CHECK(read_bytes(job.array) == array);

  job.on(rows, {"--dimensions", "8", "--overwrite"}).text();
  CHECK(load_array(job.array).back().size() == 8);
  CHECK(run(batch_of("gpt2", {"-o", job.folder / "answers.npy"}), "{}").status == 2);
}

TEST_CASE("shards of an array hold every Nth row, and workers' lines move into one") {
  const std::string rows = text_rows({0, 7}, 2);
  const ArrayRun whole;
  whole.on(rows);
  const Vectors all = load_array(whole.array);
  const ArrayRun shard;
  shard.on(rows, {"--shard", "2/3"});
  CHECK(load_array(shard.array) == Vectors{all[2], all[5]});

  const ArrayRun driver;
  driver.on(rows, {"--limit", "2"});
  const std::string answered =
      run(embed_with({"--input-format", "split"}), driver.on(rows, {"--split"}).text()).out;
  driver.folder.write("v.npy.jsonl", read_bytes(driver.lines) + answered);
  CHECK(driver.on(rows, {"--split"}).out.empty());
  CHECK(read_bytes(driver.array) == read_bytes(whole.array));
  CHECK(read_bytes(driver.lines) == read_bytes(whole.lines));
}

TEST_CASE("a number is not taken for a label's place where labels start with numbers") {
  const ModelCopy model("bert_labels");
  model.patch("config.json", R"({"id2label": {"0": "1 star", "1": "2 stars", "2": "3 stars"}})");
  const auto rows = model.write("rows.csv", "text,stars\na,1\na,2\n");
  CHECK_THAT(run({"classify", "-m", model.path(), "--input", rows, "--expected", "stars"}).err,
             mentions("(0 of 2)") && mentions("not among the choices"));
}

TEST_CASE("classify writes a table that resumes, and takes an expected label by name or by number") {
  const TempFolder folder;
  const Arguments classify{"classify", "-m", fixture("bert_labels"), "-t", "1"};
  const Json one = run(classify + Arguments{"-p", "a", "--pair", "b"}).json();
  const std::string label = one["label"];
  const size_t number = label == "cat" ? 0 : label == "dog" ? 1 : 2;
  const auto rows = folder.write(
      "rows.csv", fmt::format("Text;Pair;gold\na;b;{}\na;b;{}\na;b;{}\n", label, number, (number + 1) % 3));
  for (const char* summary : {"3 done, 0 failed in", "(3 from before)"}) {
    const Outcome outcome =
        run(classify + Arguments{"--input", rows, "--expected", "gold", "-o", folder / "out.csv"});
    CHECK_THAT(outcome.err, mentions(summary) && mentions("accuracy: 66.7% (2 of 3)"));
  }
  CHECK_THAT(read_bytes(folder / "out.csv"), mentions("id,text,pair,gold,label,p_cat,p_dog,p_river,error") &&
                                                 mentions(fmt::format("1,a,b,{0},{0},0.", label)));
}

TEST_CASE("two labels of one name each keep their probability") {
  const TempFolder model;
  std::filesystem::copy(fixture("bert_labels"), model.path());
  Json config = read_json(model / "config.json");
  config["id2label"]["2"] = "cat";
  model.write("config.json", config.dump());
  const Json probs = run({"classify", "-m", fixture("bert_labels"), "-p", "a"}).json()["probs"];
  CHECK(run({"classify", "-m", model.path(), "-p", "a"}).json()["probs"] ==
        Json{{"cat", probs["cat"]}, {"dog", probs["dog"]}, {"cat (2)", probs["river"]}});
}

TEST_CASE("a command that does not fit the model says which one does") {
  for (const auto [command, model, advice] : {std::array{"embed", "llama", "Use generate"},
                                              {"embed", "t5", "Use generate"},
                                              {"embed", "distilbert", "Use classify"},
                                              {"classify", "mpnet", "Use embed"},
                                              {"classify", "llama", "--choice"}}) {
    const Outcome outcome = run({command, "-m", fixture(model), "-p", "Hi"});
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.err, mentions(advice));
  }
}

TEST_CASE("a model that writes text says why its modules.json is of no use, and still writes") {
  const auto [base, cause] = GENERATE(
      table<std::string, std::string>({{"llama", "expected a list of 1 to 32"}, {"t5", "encoder-decoder"}}));
  const TempFolder model;
  std::filesystem::copy(fixture(base), model.path());
  model.write("modules.json", "{}");
  CHECK_THAT(run(embed_with({"-p", "Hi"}, model.path())).err, mentions(cause) && !mentions("has no modules"));
  CHECK(run({"-m", model.path(), "-t", "1", "-p", "Hi", "-n", "1"}).status == 0);
  CHECK(run({"convert", "-m", model.path(), "--precision", "exact", "-o", model / "m.bin"}).status == 0);
  CHECK(read_bytes(model / "m.bin").find(model.path().string()) == std::string::npos);
}

TEST_CASE("a missing file of rows is named before any model is opened") {
  const TempFolder folder;
  for (const char* command : {"batch", "score", "embed", "classify", "cite"}) {
    const Outcome outcome = run({command, "-m", folder / "absent.bin", "--input", folder / "absent.csv"});
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, mentions("absent.csv: No such file"));
  }
}

TEST_CASE("a dry run lists only the settings that were given") {
  CHECK(run(embed_with({"--dry-run", "--normalize"}), text_rows({0, 1}))
            .text()
            .starts_with("Settings:\n  --normalize true\nThe first"));
}

TEST_CASE("a head for tokens or spans is named, and its model still embeds") {
  const TempFolder model;
  std::filesystem::copy(fixture("bert_labels"), model.path());
  Json config = read_json(model / "config.json");
  for (const char* kind : {"BertForTokenClassification", "BertForQuestionAnswering"}) {
    config["architectures"] = Json::array({kind});
    model.write("config.json", config.dump());
    CHECK_THAT(run({"classify", "-m", model.path(), "-p", "a"}).err,
               mentions(kind) && mentions("whole texts"));
    CHECK(run(embed_with({"-p", "a"}, model.path())).status == 0);
  }
}

TEST_CASE("a classifier passes over the files of the embedding model that it was trained from") {
  const TempFolder model;
  std::filesystem::copy(fixture("bert_labels"), model.path());
  model.write("modules.json", R"([{"path": "", "type": "sentence_transformers.models.Transformer"},
                                  {"path": "1", "type": "sentence_transformers.models.Pooling"}])");
  model.write("1/config.json", "{}");
  model.write("config_sentence_transformers.json",
              R"({"prompts": {"q": "Q: "}, "default_prompt_name": "q"})");
  CHECK(run({"classify", "-m", model.path(), "-p", "a"}).text() ==
        run({"classify", "-m", fixture("bert_labels"), "-p", "a"}).text());
}

TEST_CASE("a cross-encoder scores no text alone, and an empty cell is its empty passage") {
  const TempFolder model;
  std::filesystem::copy(fixture("xlm_roberta"), model.path());
  const Arguments classify{"classify", "-m", model.path(), "-t", "1"};
  CHECK(run(classify + Arguments{"-p", "a"}).status == 0);  // One output may be a regression.

  Json config = read_json(model / "config.json");
  config["sbert_ce_default_activation_function"] = "torch.nn.modules.linear.Identity";
  model.write("config.json", config.dump());
  const Outcome alone = run(classify + Arguments{"-p", "a"});
  CHECK(alone.status == 1);
  CHECK_THAT(alone.err, mentions("--pair"));
  CHECK_THAT(results(run(classify, R"({"text": "a", "passage": "b"})"))[0]["error"], mentions("pair"));
  CHECK(run(classify + Arguments{"--input", model.write("rows.csv", "text,pair\na,\n")}).json()["score"] ==
        run(classify + Arguments{"-p", "a", "--pair", ""}).json()["score"]);
}

TEST_CASE("a module or a setting that would change the vector is refused by name") {
  const TempFolder model;
  std::filesystem::copy(fixture("mpnet"), model.path());
  const auto refusal = [&](std::string_view last, std::string_view path = "2") {
    model.write("modules.json",
                fmt::format(R"([{{"path": "", "type": "sentence_transformers.models.Transformer"}},
                                {{"path": "1", "type": "sentence_transformers.models.Pooling"}},
                                {{"path": "{}", "type": "{}"}}])",
                            path, last));
    return run(embed_with({"-p", "Hi"}, model.path())).err;
  };
  const char* normalize = "sentence_transformers.models.Normalize";
  CHECK_THAT(refusal(normalize), mentions("1/config.json is missing"));
  model.write("1/config.json", R"({"pooling_mode": "median"})");
  CHECK_THAT(refusal(normalize), mentions("median"));
  model.write("1/config.json", "{}");
  CHECK(refusal(normalize).empty());
  CHECK_THAT(refusal("sentence_transformers.models.LSTM"), mentions("LSTM"));
  CHECK_THAT(refusal("my_own.Normalize"), mentions("my_own.Normalize"));
  CHECK_THAT(refusal("sentence_transformers.models.Dense", "../2"), mentions("not a folder beside it"));
  model.write("2/config.json", R"({"in_features": 36, "out_features": 8})");
  CHECK_THAT(refusal("sentence_transformers.models.Dense"), mentions("no model.safetensors"));
  model.write("sentence_bert_config.json", R"({"config_args": {"num_hidden_layers": 1}})");
  CHECK_THAT(refusal(normalize), mentions("config_args.num_hidden_layers"));
  CHECK(run({"info", "-m", model.path()}).status == 0);
}

}  // namespace
}  // namespace attn_run::test
