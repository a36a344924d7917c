#include "batch_support.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

constexpr std::string_view cited_note = "Notes\n\nDr. Lee has 2.5 keys. The door is red!\nTom left.";

Arguments cite_with(std::string_view model, const Arguments& more) {
  return Arguments{"cite", "-m", fixture(model), "-t", "1", "-n", "6", "--ignore-eos"} + more;
}

Json cite_note(std::string_view model, std::string_view note, const Arguments& more = {}) {
  return run(cite_with(model, Arguments{"--context", "-", "-p", "Who?", "--json"} + more), note).json();
}

Json source_at(const Json& result, size_t index) {
  return *std::ranges::find(result["sources"], Json(index),
                            [](const Json& source) { return source["index"]; });
}

}  // namespace

TEST_CASE("cite answers as generate does, and ranks every sentence") {
  const std::string model = GENERATE("gpt2", "llama", "gemma3");
  const Json result = cite_note(model, cited_note);
  const bool has_template = model == "llama";
  const std::string prompt = std::string(cited_note) + (has_template ? "\n\nQuestion: Who?" : "\n\nWho?");
  CHECK(result["token_ids"] ==
        run({"-m", fixture(model), "-t", "1", "-n", "6", "--ignore-eos", "-p", prompt, "--json"})
            .json()["token_ids"]);
  REQUIRE(result["sources"].size() == 4);
  CHECK(std::ranges::is_sorted(result["sources"], std::greater(),
                               [](const Json& one) { return one["effect"].get<double>(); }));
  CHECK(source_at(result, 1)["text"] == "Dr. Lee has 2.5 keys.");
  CHECK(source_at(result, 3)["line"] == 4);
  CHECK(source_at(result, 0)["positions"][0] >= 1);
  for (const Json& source : result["sources"]) CHECK(source["effect"] != 0);

  CHECK(result ==
        cite_note(model,
                  "\xEF\xBB\xBFNotes\r\n\r\nDr. Lee has 2.5 keys. The door is red!\r\nTom left.\r\n\r\n"));
  CHECK(result == cite_note(model, cited_note, {"--batch-size", "1"}));
  CHECK(cite_note(model, cited_note, {"--top", "1"})["sources"] == Json::array({result["sources"][0]}));
}

TEST_CASE("cite scores a given answer as score does, and after raw text as the next word") {
  const Json row{{"prompt", std::string(cited_note) + "\n\nWho?"}, {"continuation", " Tom"}};
  const Json scored = run({"score", "-m", fixture("gpt2"), "-t", "1", "--input", "-"}, row.dump()).json();
  const Json result = cite_note("gpt2", cited_note, {"--answer", "Tom"});
  CHECK(result["text"] == " Tom");
  CHECK(result["logprob"] == scored["logprob"]);
}

TEST_CASE("cite finds a sentence in the document, though the system text repeats it") {
  const Json result = cite_note("llama", "Tom left. Ann came.", {"--system", "Tom left. Be brief."});
  // Only the token of a space lies between the two.
  CHECK(source_at(result, 0)["positions"][1].get<size_t>() + 1 == source_at(result, 1)["positions"][0]);
}

TEST_CASE("cite on rows gives each row's own result, and resumes") {
  const TempFolder folder;
  const std::string rows = folder.write("rows.csv", "Context;question;answer\n\"" + std::string(cited_note) +
                                                        "\";Who?;\nA b. C d.;Who?;No\n;Who?;\n");
  const std::vector<Json> lines = results(run(cite_with("llama", {"--input", rows})));
  REQUIRE(lines.size() == 3);
  CHECK(lines[0]["sources"] == cite_note("llama", cited_note)["sources"]);
  CHECK(lines[1]["sources"] == cite_note("llama", "A b. C d.", {"--answer", "No"})["sources"]);
  CHECK_THAT(lines[2]["error"].get<std::string>(), mentions("no sentence"));
  CHECK(run(cite_with("llama", {"--input", rows, "--shard", "1/3"})).json() == lines[1]);

  const std::string whole = folder.path() / "whole.csv";
  const std::string parts = folder.path() / "parts.csv";
  run(cite_with("llama", {"--input", rows, "--output", whole}));
  run(cite_with("llama", {"--input", rows, "--output", parts, "--limit", "1"}));
  CHECK_THAT(run(cite_with("llama", {"--input", rows, "--output", parts})).err, mentions("1 from before"));
  CHECK(read_text(parts) == read_text(whole));
  CHECK_THAT(read_text(whole), mentions("No," + lines[1]["sources"][0]["text"].get<std::string>()));
}

TEST_CASE("rows may share a document, and a changed one does not resume") {
  const TempFolder folder;
  const Arguments command =
      cite_with("gpt2", {"--context", folder.write("note.txt", cited_note), "-p", "{{ word }}?", "--input",
                         folder.write("words.txt", "Who\n"), "--output", folder.path() / "out.jsonl"});
  run(command).text();
  CHECK(read_json(folder.path() / "out.jsonl")["sources"] == cite_note("gpt2", cited_note)["sources"]);
  folder.write("note.txt", "Another note.");
  CHECK(run(command).status == 1);
}

TEST_CASE("a document stays text in cite's table, page and prompt") {
  const TempFolder folder;
  const std::string page = folder.path() / "sources.html";
  const Outcome outcome = run(cite_with("gpt2", {"--context", "-", "-p", "<i>", "--output", page}),
                              "A <script> &amp; \x1b[2J here.");
  CHECK_THAT(outcome.text(), mentions("A <script> &amp; \\"));
  CHECK(outcome.out.find('\x1b') == std::string::npos);
  for (const char* markup : {"<script", "<i>", "&amp;"})
    CHECK(read_text(page).find(markup) == std::string::npos);

  const std::string special = read_json(fixture("llama/tokenizer_config.json"))["eos_token"];
  const Json positions = source_at(cite_note("llama", "Hi.\n\n" + special, {"--raw"}), 1)["positions"];
  CHECK(positions[1].get<size_t>() - positions[0].get<size_t>() > 1);
}

TEST_CASE("cite refuses what it cannot do, and says why") {
  const auto refusal = [](std::string_view model, std::string_view note, const Arguments& more = {}) {
    const Outcome outcome = run(cite_with(model, Arguments{"--context", "-", "-p", "Who?"} + more), note);
    CHECK((outcome.status != 0 && outcome.out.empty()));
    return outcome.err;
  };
  std::string long_note;
  for (int i = 0; i < 600; ++i) long_note += "Go on. ";
  CHECK_THAT(refusal("gpt2", long_note), mentions("the document") && mentions("512"));
  CHECK_THAT(refusal("gpt2", " \n...\n"), mentions("no sentence"));
  CHECK_THAT(refusal("bert", cited_note), mentions("cite needs"));
  CHECK_THAT(refusal("t5", cited_note), mentions("cite needs"));
  CHECK_THAT(refusal("lfm2", cited_note), mentions("layers with a state"));
  CHECK_THAT(refusal("gpt2", cited_note, {"--attention-backend", "cuda"}), mentions("CUDA"));
  CHECK_THAT(refusal("gpt2", cited_note, {"--output", "out.json"}), mentions(".html"));
  CHECK_THAT(refusal("gpt2", cited_note, {"--answer", " "}), mentions("--answer is empty"));
}

TEST_CASE("a document past the limit is refused as that, from a file or a row") {
  const TempFolder folder;
  const std::string document((size_t{16} << 20) + 1, 'a');
  CHECK_THAT(run(cite_with("llama", {"--context", folder.write("a.txt", document), "-p", "Who?"})).err,
             mentions("a.txt is larger than the limit of 16 MiB"));
  const std::string rows =
      folder.write("rows.jsonl", R"({"prompt": "Who?", "context": ")" + document + "\"}");
  CHECK_THAT(run(cite_with("llama", {"--input", rows})).out,
             mentions("the document is larger than the limit of 16 MiB"));
}
