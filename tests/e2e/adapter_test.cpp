#include "attn_run/base/input_file.h"
#include "loader/adapter_folder.h"
#include "support/catch.h"
#include "support/environment.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

struct AdaptedModel {
  AdaptedModel() {
    environment.set("ATTN_RUN_CACHE", folder / "cache");
    retrain();
  }

  void retrain() { adapter.add_lora("transformer.h.0.mlp.c_fc", 48, 67); }

  static Json answer(const Arguments& model) {
    return run(model + Arguments{"-t", "1", "-p", "Hello", "-n", "4", "--logprobs", "2", "--json"})
        .json()
        .at("logprobs");
  }

  TempFolder folder;
  Environment environment;
  AdapterFolder adapter{"gpt2"};
  Arguments base{"-m", fixture("gpt2")};
  Arguments adapted = base + Arguments{"--adapter", adapter.path()};
};

}  // namespace

TEST_CASE_METHOD(AdaptedModel,
                 "convert bakes an adapter in, and --precision converts again when it changes") {
  const Arguments q8{"--precision", "q8"};
  run(Arguments{"convert", "-t", "1", "-o", folder / "m.bin"} + adapted).text();
  const Json baked = answer({"-m", folder / "m.bin"});
  CHECK(answer(base + q8) != baked);
  CHECK(answer(adapted + q8) == baked);
  retrain();
  CHECK(answer(adapted + q8) != baked);
}

TEST_CASE_METHOD(AdaptedModel, "an adapter finds its base, and is not put on the draft model") {
  const Json expected = answer(adapted);
  CHECK(answer({"--adapter", adapter.path()}) == expected);
  CHECK(answer(adapted + Arguments{"--draft-model", fixture("llama")}) == expected);
}

TEST_CASE_METHOD(AdaptedModel, "a batch does not resume with another adapter") {
  const Arguments batch{"batch",
                        "-t",
                        "1",
                        "-n",
                        "2",
                        "--input",
                        folder.write("rows.jsonl", R"({"prompt": "Hi"})"),
                        "--output",
                        folder / "out.jsonl"};
  run(batch + adapted).text();
  const std::string results = read_bytes(folder / "out.jsonl");
  CHECK(run(batch + Arguments{"-m", adapter.path()}).status == 0);
  retrain();
  CHECK(run(batch + adapted).status != 0);
  CHECK(read_bytes(folder / "out.jsonl") == results);
}
