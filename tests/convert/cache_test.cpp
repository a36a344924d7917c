#include "attn_run/convert/cache.h"

#include <chrono>
#include <fstream>

#include "attn_run/base/input_file.h"
#include "loader/model_copy.h"
#include "support/catch.h"
#include "support/environment.h"

using namespace attn_run;

namespace {

namespace fs = std::filesystem;

// A model of one's own, and a cache that does not exist yet.
struct Caching {
  // Returns the hash of what it gave.
  uint64_t load(Precision precision = Precision::q8) {
    converted = false;
    const auto notice = [&](std::string_view /*task*/, uint64_t /*done*/, uint64_t /*total*/) {
      converted = true;
    };
    return content_hash(load_model_as(model.path(), precision, {.progress = notice}, cache));
  }

  std::vector<fs::path> files() const { return {fs::directory_iterator(cache), {}}; }

  test::ModelCopy model{"gpt2"};
  test::TempFolder home;
  fs::path cache = home / "new/cache";
  bool converted = false;
};

}  // namespace

TEST_CASE_METHOD(Caching, "a model is converted once, however its path is spelled, into a private folder") {
  const uint64_t expected = content_hash(convert_model(model.load(), Precision::q8, {}, no_progress).model);
  CHECK(load() == expected);
  CHECK(converted);
  model.write("results.json", "[]");  // no part of the model
  CHECK(load() == expected);
  CHECK(!converted);

  const Model again = load_model_as(model / ".", Precision::q8, {}, cache / "");
  REQUIRE(files().size() == 1);
  CHECK(again.name == model.path().filename());
  CHECK(std::ranges::count(again.files, files().front()) == 1);
  CHECK(std::ranges::count(again.files, model / "./model.safetensors") == 1);
  CHECK(fs::status(cache).permissions() == fs::perms::owner_all);
}

TEST_CASE_METHOD(Caching, "a changed model is converted again, in the place of the old one") {
  const uint64_t before = load();
  SECTION("weights of the same size, whose time is put back") {
    const fs::path weights = model / "model.safetensors";
    const auto time = last_write_time(weights);
    std::fstream(weights).seekp(-4, std::ios::end) << "<<<<";
    last_write_time(weights, time);
  }
  SECTION("a setting") { model.patch("config.json", R"({"layer_norm_epsilon": 0.01})"); }
  SECTION("a file that it did not have") { model.write("chat_template.jinja", "{{ messages[0].content }}"); }
  CHECK(load() != before);
  CHECK(files().size() == 1);
}

TEST_CASE_METHOD(Caching, "a damaged file in the cache is converted again, and abandoned drafts go") {
  const uint64_t expected = load();
  const fs::path file = files().front();
  const std::string whole = read_bytes(file);
  SECTION("cut short") { resize_file(file, whole.size() / 2); }
  SECTION("changed") { std::fstream(file).seekp(static_cast<std::streamoff>(whole.size() / 2)) << "damage"; }
  const fs::path abandoned = home.write("new/cache/.attn-run-1-0.part", "");
  const fs::path in_use = home.write("new/cache/.attn-run-2-0.part", "");
  last_write_time(abandoned, last_write_time(in_use) - std::chrono::hours(2));
  CHECK(load() == expected);
  CHECK(read_bytes(file) == whole);
  CHECK(!exists(abandoned));
  CHECK(exists(in_use));
}

TEST_CASE_METHOD(Caching, "a conversion that is interrupted, or whose model changes, leaves nothing") {
  const auto interrupt = [](std::string_view task, uint64_t /*done*/, uint64_t /*total*/) {
    if (task == "Checking") fail("interrupted");
  };
  CHECK_THROWS_WITH(load_model_as(model.path(), Precision::q8, {.progress = interrupt}, cache),
                    mentions("interrupted"));
  const auto edit = [&](std::string_view task, uint64_t /*done*/, uint64_t /*total*/) {
    if (task == "Checking") model.patch("config.json", R"({"layer_norm_epsilon": 0.01})");
  };
  CHECK_THROWS_WITH(load_model_as(model.path(), Precision::q8, {.progress = edit}, cache),
                    mentions("changed while"));
  CHECK(files().empty());
}

TEST_CASE_METHOD(Caching, "an exact model and a quantized m.bin need no cache") {
  CHECK(load(Precision::exact) == content_hash(model.load()));
  const fs::path file = test::source_path("tests/frozen/0.1/q8.bin");
  for (const Precision precision : {Precision::exact, Precision::q8, Precision::q4})
    CHECK(content_hash(load_model_as(file, precision, {}, cache)) == content_hash(load_model(file)));
  CHECK(!exists(cache));
}

TEST_CASE_METHOD(Caching, "a cache that cannot be made is an error that names the variable") {
  home.write("new", "a file");
  CHECK_THROWS_WITH(load(), mentions("ATTN_RUN_CACHE"));
  CHECK(!converted);
}

TEST_CASE("the cache is where the environment says") {
  test::Environment environment;
  environment.set("HOME", "/users/me");
  environment.set("ATTN_RUN_CACHE", "");
  environment.unset("XDG_CACHE_HOME");
  CHECK(conversion_cache() == "/users/me/.cache/attn-run");
  environment.set("XDG_CACHE_HOME", "/caches");
  CHECK(conversion_cache() == "/caches/attn-run");
  environment.set("ATTN_RUN_CACHE", "~/models");
  CHECK(conversion_cache() == "/users/me/models");
}

TEST_CASE("only a long run is told what q8 would save") {
  CHECK(!seconds_that_q8_would_save(1, 0.001));
  CHECK(!seconds_that_q8_would_save(5, 0.5));
  CHECK(!seconds_that_q8_would_save(5, std::nullopt));
  CHECK(seconds_that_q8_would_save(5, 0.125) == 20);
  CHECK(seconds_that_q8_would_save(30, std::nullopt) == 15);
}
