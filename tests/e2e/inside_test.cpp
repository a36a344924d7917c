// lens, --dump-activations and the forms of --ablate and patch, on the tiny models.
#include <cmath>

#include "attn_run/base/input_file.h"
#include "attn_run/formats/safetensors.h"
#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

Arguments inside(const std::string& command, const std::string& model) {
  return {command, "-m", fixture(model)};
}

void check_stopped(const Outcome& outcome, int status, const std::string& cause) {
  CHECK_THAT(outcome.err, mentions(cause));
  CHECK(outcome.status == status);
  CHECK(outcome.out.empty());
}

double total_of(const Json& value) {
  if (value.is_number()) return value;
  double total = 0;
  for (const Json& item : value) total += total_of(item);
  return total;
}

// A dump's tensor, row after row.
std::vector<float> dumped(const std::filesystem::path& path, const std::string& name) {
  const Safetensors file = open_safetensors(path);
  const Bytes bytes = file.tensors.at(name).bytes;
  std::vector<float> values(bytes.size() / sizeof(float));
  widen(DType::f32, bytes, values);
  return values;
}

const Arguments one_token{"-n", "1", "--temperature", "0", "--json", "--logprobs", "3"};
const std::string capitals = R"({"clean":"XAYZQ","corrupt":"XBYZQ","answer":"A","wrong":"B"})"
                             "\n";

}  // namespace

TEST_CASE("the last layer's lens is the model's own prediction, and the shares sum to its difference") {
  const std::string model = GENERATE("gpt2", "gemma3", "gpt_neox", "original");
  const Arguments prompt{"-p", "XAYZQ", "--raw", "--ablate", "0.1"};
  const Json lens =
      run(inside("lens", model) + prompt + Arguments{"--top", "3", "--answer", "A", "--wrong", "B", "--json"})
          .json();
  CHECK(lens["layers"].back()["top"] ==
        run(inside("generate", model) + prompt + one_token).json()["top_logprobs"][0]);
  CHECK(lens["layers"].front()["top"] != lens["layers"].back()["top"]);
  CHECK(lens["attribution"]["heads"][0][1] == 0);

  const Json sweep = run(inside("patch", model) + Arguments{"--json", "--ablate", "0.1"}, capitals).json();
  CHECK(total_of(lens["attribution"]) == Approx(sweep["clean"].get<double>()));
}

TEST_CASE("lens over a file is the mean of its rows, on any threads") {
  const TempFolder folder;
  const Arguments lens = inside("lens", "llama") + Arguments{"--json"};
  const std::string file =
      folder.write("rows.csv", "\xEF\xBB\xBFPrompt;Answer\r\nXAYZQRSTU;A\r\n\r\nXAYZQRSTV;C\r\n");
  const Json both = run(lens + Arguments{"--input", file}).json();
  CHECK(both == run(lens + Arguments{"--input", file, "-t", "3"}).json());
  const Json first = run(lens + Arguments{"-p", "XAYZQRSTU", "--answer", "A"}).json();
  const Json second = run(lens + Arguments{"-p", "XAYZQRSTV", "--answer", "C"}).json();
  for (const char* path : {"/attribution/heads/1/4", "/attribution/mlp/2", "/layers/0/logprob"}) {
    const Json::json_pointer at(path);
    CHECK(both[at].get<double>() == Approx((first[at].get<double>() + second[at].get<double>()) / 2));
  }
}

TEST_CASE("lens prints a table and draws a plot, in which tokens stay text") {
  const Arguments lens =
      inside("lens", "llama") + Arguments{"-p", "XAYZQ", "--answer", "<", "--wrong", "\x1b"};
  CHECK_THAT(run(lens).text(), mentions("All heads add") && !mentions("\x1b"));
  CHECK_THAT(run(lens + Arguments{"--plot", "-"}).text(),
             mentions("Direct logit attribution") && mentions("&#60;"));
}

TEST_CASE("lens fills an encoder's mask, and refuses by name what has no answer") {
  const Arguments masked{"-p", "XA[MASK]ZQ", "--json"};
  const Json lens = run(inside("lens", "bert") + masked + Arguments{"--top", "3"}).json();
  CHECK(lens["layers"].back()["top"] ==
        run(inside("generate", "bert") + masked + Arguments{"--logprobs", "3"}).json()["top_logprobs"][0]);
  check_stopped(run(inside("lens", "bert") + Arguments{"-p", "XA"}), 2, "needs one [MASK]");
  check_stopped(run(inside("lens", "bert") + masked + Arguments{"--answer", "A"}), 2, "no sum");
  check_stopped(run(inside("lens", "bert_labels") + masked), 2, "gives labels");
  check_stopped(run(inside("lens", "t5") + masked), 2, "encoder-decoder");
  check_stopped(run(inside("patch", "bert"), capitals), 2, "has an encoder");
  check_stopped(run(inside("lens", "llama") + Arguments{"-p", "X", "--wrong", "A"}), 2,
                "--wrong needs --answer");
  check_stopped(run(inside("lens", "llama") + Arguments{"-p", "X", "--answer", "AB"}), 1,
                "must be one token");
  check_stopped(
      run(inside("lens", "llama") + Arguments{"--input", "-"}, capitals + R"({"prompt":"X","answer":"A"})"),
      1, "line 2: this row has no \"wrong\"");
}

TEST_CASE("patch gives null for a head that is left out, and a list for each head by position") {
  const Arguments sweep = inside("patch", "llama") + Arguments{"--json"};
  const Json all = run(sweep, capitals).json()["effect"];
  const Json some = run(sweep + Arguments{"--heads", "1.4,2.0"}, capitals).json()["effect"];
  CHECK(some[1][4] == all[1][4]);
  CHECK(some[1][0].is_null());
  const Json by_position = run(sweep + Arguments{"--heads", "2.0", "--by-position"}, capitals).json();
  CHECK(by_position["effect"][2][0].size() == by_position["tokens"].size());
  CHECK(by_position["effect"][2][0].back() == all[2][0]);  // only the last row of the last layer is read
  CHECK_THAT(run(inside("patch", "llama") + Arguments{"--by-position"}, capitals).text(),
             mentions("by head and position"));
  check_stopped(run(sweep + Arguments{"--heads", "1.4", "--site", "mlp"}, capitals), 2, "--heads needs");
}

TEST_CASE("activations have every token and no padding, and add up from layer to layer") {
  const TempFolder folder;
  const std::filesystem::path file = folder / "new/a.safetensors";
  const Arguments dump{"--dump-activations", file, "--sites", "resid,attn,mlp,k.1", "--raw",
                       "--temperature",      "0"};
  const std::string text(400, 'Q');  // two steps, and a text that invites guesses
  const Json answer =
      run(inside("generate", "llama") + dump + Arguments{"-p", text, "-n", "9", "--ignore-eos", "--json"})
          .json();
  const size_t tokens = answer["prompt_tokens"].get<size_t>() + 9;
  const Json sizes = run(inside("info", "llama") + Arguments{"--json"}).json();
  const Safetensors opened = open_safetensors(file);
  CHECK(opened.tensors.size() == 4 + 3 + 3 + 1);
  CHECK(opened.tensors.at("resid.3").shape == std::vector<size_t>{tokens, sizes["width"]});
  CHECK(opened.tensors.at("k.1").shape[1] ==
        sizes["kv_heads"].get<size_t>() * sizes["head_size"].get<size_t>());
  std::vector<float> sum = dumped(file, "resid.2");
  for (const char* branch : {"attn.2", "mlp.2"})
    std::ranges::transform(sum, dumped(file, branch), sum.begin(), std::plus());
  CHECK((sum == dumped(file, "resid.3")));

  // Reading the whole text at once gives the same rows.
  const std::string ids = opened.metadata.at("token_ids");
  run(inside("generate", "llama") + dump +
      Arguments{"--prompt-ids", ids.substr(1, ids.size() - 2), "-n", "0"})
      .text();
  CHECK((sum == dumped(file, "resid.3")));
  CHECK(std::distance(std::filesystem::directory_iterator(folder / "new"), {}) == 1);
}

TEST_CASE("a dump of activations that fails leaves the old file") {
  const TempFolder folder;
  const std::string file = folder.write("a.safetensors", "old");
  const Arguments dump =
      inside("generate", "llama") + Arguments{"-p", "XAYZQ", "-n", "0", "--dump-activations", file};
  check_stopped(run(dump + Arguments{"--sites", "resid.4"}), 2, "0 to 3");
  check_stopped(run(dump + Arguments{"--sites", "cross_z"}), 2, "there is no site 'cross_z'");
  check_stopped(run(dump + Arguments{"--max-dump-size", "100"}), 2, "--max-dump-size");
  check_stopped(run(dump + Arguments{"-f", file}), 2, "also an input");
  CHECK(run_in_shell(R"(trap '' XFSZ; ulimit -f 2; "$0" "$@")", dump).status == 1);
  CHECK(read_text(file, 100) == "old");
}

TEST_CASE("mean ablation writes the mean of the baseline's activations, in a decoder and in an encoder") {
  const std::string model = GENERATE("llama", "bert", "t5");
  const TempFolder folder;
  const std::filesystem::path file = folder / "a.safetensors";
  const auto outputs = [&](const std::string& text, const Arguments& more) {
    run(inside("generate", model) + more +
        Arguments{"--stack", model == "llama" ? "decoder" : "encoder", "-p", text, "--raw", "-n", "0",
                  "--dump-activations", file, "--sites", "mlp.1"})
        .text();
    return dumped(file, "mlp.1");
  };
  const size_t width = run(inside("info", model) + Arguments{"--json"}).json()["width"];
  double sum = 0;
  double rows = 0;
  for (const char* text : {"XAYZQ", "RS"}) {
    const std::vector<float> values = outputs(text, {});
    for (size_t i = 5; i < values.size(); i += width, ++rows) sum += values[i];
  }
  const Arguments mean{"--ablate-with", "mean", "--baseline",
                       folder.write("texts.txt", "XAYZQ\r\n\r\nRS\r\n")};
  CHECK(outputs("TUV", mean + Arguments{"--ablate", "0.*,1.mlp"})[width + 5] == Approx(sum / rows));
  CHECK(outputs("TUV", {"--ablate", "1.mlp"})[width + 5] == 0);
}

TEST_CASE("in an encoder-decoder, --ablate follows --stack") {
  const TempFolder folder;
  const std::filesystem::path file = folder / "a.safetensors";
  const std::map<std::string, std::string> sites{
      {"encoder", "encoder.z.1"}, {"decoder", "decoder.z.1"}, {"cross", "decoder.cross_z.1"}};
  const Arguments dump = inside("generate", "t5") + Arguments{"-p",
                                                              "XAYZQ",
                                                              "-n",
                                                              "2",
                                                              "--ablate",
                                                              "1.0",
                                                              "--dump-activations",
                                                              file,
                                                              "--sites",
                                                              "encoder.z,decoder.z,decoder.cross_z"};
  for (const auto& [stack, ablated] : sites) {
    run(dump + Arguments{"--stack", stack}).text();
    for (const auto& [other, site] : sites) CHECK((dumped(file, site)[0] == 0) == (site == ablated));
  }
  check_stopped(run(dump + Arguments{"--baseline", folder.write("a.txt", "X")}), 2, "encoder alone");
}

TEST_CASE("a batch does not resume with another baseline") {
  const TempFolder folder;
  const Arguments batch = inside("batch", "llama") + Arguments{"--input",  folder.write("in.txt", "XA\n"),
                                                               "--output", folder / "out.jsonl",
                                                               "-n",       "2",
                                                               "--ablate", "0.1"};
  const Arguments baseline{"--ablate-with", "mean", "--baseline", folder.write("base.txt", "XAYZQ\n")};
  run(batch + baseline).text();
  run(batch + baseline).text();
  CHECK_THAT(run(batch).err, mentions("--baseline"));
  folder.write("base.txt", "XAYZR\n");
  CHECK_THAT(run(batch + baseline).err, mentions("--baseline"));
  check_stopped(run(batch + Arguments{"--ablate-with", "mean"}), 2, "--baseline must name");
  check_stopped(run(batch + Arguments{"--ablate", "3.mlp"}), 2, "there is no FFN 3.mlp");
}
