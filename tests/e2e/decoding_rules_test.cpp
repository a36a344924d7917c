// The settings of a generation_config.json beyond sampling.
#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "support/catch.h"
#include "support/program.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

class ModelWithRules : public TempFolder {
 public:
  explicit ModelWithRules(const Json& settings) {
    std::filesystem::copy(fixture("llama"), path());
    write("generation_config.json", settings.dump());
  }

  Outcome write_text(const Arguments& options = {}, std::string_view file = "") const {
    return run(Arguments{"-m", path() / file, "-t", "1", "--prompt-ids", "40,41,42", "-n", "12", "--json"} +
               options);
  }

  std::vector<int> ids(std::string_view file = "") const { return write_text({}, file).json()["token_ids"]; }

  void convert() const { run({"convert", "-m", path(), "-t", "1", "-o", path() / "m.bin"}).text(); }
};

}  // namespace

TEST_CASE("a model's bans, biases and lengths are followed") {
  const auto with = [](std::string_view settings) { return ModelWithRules(parse_json(settings)).ids(); };
  using Ids = std::vector<int>;
  // The bias makes the model want 50, then 51, then 52, whatever came before.
  const std::string bias = R"({"sequence_bias": [[[50], 300], [[51], 200], [[52], 100])";
  const auto start = [&](const std::string& rest) {
    Ids ids = with(bias + rest);
    ids.resize(std::min<size_t>(ids.size(), 5));
    return ids;
  };
  CHECK(start("]}") == Ids{50, 50, 50, 50, 50});
  CHECK(start(", [[50, 52], 500]]}") == Ids{50, 52, 50, 52, 50});
  CHECK(start(R"(], "no_repeat_ngram_size": 2})") == Ids{50, 50, 51, 50, 52});
  CHECK(start(R"(], "suppress_tokens": [50]})") == Ids{51, 51, 51, 51, 51});
  CHECK(start(R"(], "begin_suppress_tokens": [50]})") == Ids{51, 50, 50, 50, 50});
  CHECK(start(R"(], "bad_words_ids": [[42, 50], [50, 50]]})") == Ids{51, 50, 51, 50, 51});
  CHECK(start(R"(], "eos_token_id": 50, "min_new_tokens": 2})") == Ids{51, 51});
  CHECK(start(R"(], "eos_token_id": 50, "min_length": 4})") == Ids{51});
  CHECK(with(bias + R"(], "forced_eos_token_id": 2})") == Ids(11, 50));
  CHECK(start(R"(], "stop_strings": ["PP"]})") == Ids{50, 50});
}

TEST_CASE("a decoding setting that we lack stops only the writing of text") {
  const ModelWithRules model(Json{{"guidance_scale", 4}});
  const auto is_refused = [](const Outcome& outcome) {
    return outcome.status == 1 && outcome.err.find("guidance_scale") != std::string::npos;
  };
  CHECK(is_refused(model.write_text()));
  const Arguments prompt{"-m", model.path(), "-t", "1", "-p", "The cat sat."};
  CHECK(run({"score", "-m", model.path(), "-t", "1", "--text-file", model.write("a.txt", "The cat sat.")})
            .status == 0);
  CHECK(run(prompt + Arguments{"--choice", "yes", "--choice", "no"}).status == 0);
  CHECK(run(prompt + Arguments{"-n", "0", "--dump-attention", model / "a.json"}).status == 0);
  model.convert();
  CHECK(is_refused(model.write_text({}, "m.bin")));
}

TEST_CASE("a sampling setting that we lack or cannot use stops only sampling") {
  const ModelWithRules model(GENERATE(Json{{"typical_p", 0.5}}, Json{{"top_p", 95}}));
  CHECK(model.write_text().status == 0);
  CHECK_THAT(model.write_text({"--temperature", "1"}).err, mentions("_p\" is ") && mentions("cannot follow"));
}

TEST_CASE("m.bin follows the rules of the model that it was made from") {
  const ModelWithRules model(
      parse_json(R"({"sequence_bias": [[[50], 200], [[51], 100]], "suppress_tokens": [50]})"));
  model.convert();
  CHECK(model.ids("m.bin") == std::vector(12, 51));
}
