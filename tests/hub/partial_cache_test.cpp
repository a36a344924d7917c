// Caches that hold only some of a model's files.
#include <nlohmann/json.hpp>

#include "attn_run/loader/loader.h"
#include "mock_hub.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;
namespace fs = std::filesystem;

namespace {

const std::string hub_template = "{{ messages[0].content }}!";

// The Hub has chat_template.jinja. The cache has all but that, as after allow_patterns=["*.json",
// "*.safetensors"].
struct PartialCache : MockHub {
  PartialCache() {
    cache.write("models--org--name/refs/main", commit);
    fs::create_directories(folder / "snapshots" / commit);
    fs::copy(fixture("gpt2"), folder / "snapshots" / commit);
    for (const fs::path& file : fs::directory_iterator(fixture("gpt2"))) list(file.filename());
    list("chat_template.jinja");
    alter = [this](const MockRequest& request, MockReply& reply) {
      if (request.target.ends_with("/chat_template.jinja"))
        reply = {200, {{"X-Repo-Commit", commit}, {"ETag", "template"}}, hub_template};
      if (request.target == "/api/models/org/name/tree/" + commit + "?recursive=true")
        reply = {listing_status, listing_headers, listing.dump()};
    };
    environment.set("HF_HUB_CACHE", cache.path());
    environment.set("HF_ENDPOINT", server.url());
    environment.set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
    environment.set("HF_HUB_OFFLINE", "0");
  }

  void list(const std::string& file) {
    listing.push_back({{"type", "file"}, {"oid", config_etag}, {"size", 3}, {"path", file}});
  }

  static std::string chat_template() { return load_model("org/name").prompts.format().chat_template; }

  Environment environment;
  Json listing = Json::array();
  int listing_status = 200;
  std::map<std::string, std::string> listing_headers;
};

}  // namespace

TEST_CASE_METHOD(PartialCache,
                 "a template that the cache lacks is fetched, and the next start makes no request") {
  SECTION("one listing answers for every other file") {
    CHECK(chat_template() == hub_template);
    CHECK(server.take_requests().size() == 3);
    const Json stored = read_json(folder / "trees" / (commit + ".json"));
    CHECK(stored["files"]["config.json"] == Json{{"size", 3}, {"blob_id", config_etag}});
  }
  SECTION("a server with no listing is asked about each") {
    listing_status = 404;
    CHECK(chat_template() == hub_template);
  }
  SECTION("the first page of a listing is not taken for all of it") {
    listing.erase(listing.size() - 1);
    listing_headers["Link"] = R"(</more>; rel="next")";
    CHECK(chat_template() == hub_template);
  }
  SECTION("a damaged listing in the cache is replaced") {
    cache.write("models--org--name/trees/" + commit + ".json", R"({"format_version": 1, "fi)");
    CHECK(chat_template() == hub_template);
  }
  server.take_requests();
  CHECK(chat_template() == hub_template);
  CHECK(server.take_requests().empty());
}

TEST_CASE_METHOD(PartialCache,
                 "with no answer from the Hub, a model runs only if its template is known to be absent") {
  GENERATE(true, false) ? environment.set("HF_HUB_OFFLINE", "1") : always({403});
  CHECK_THROWS_WITH(chat_template(),
                    mentions("chat_template.jinja") && mentions(folder / "snapshots" / commit));

  const std::string tree = "models--org--name/trees/" + commit + ".json";
  SECTION("by a marker") {
    cache.write("models--org--name/.no_exist/" + commit + "/chat_template.jinja", "");
  }
  SECTION("by huggingface_hub's listing") {
    cache.write(tree,
                R"({"format_version": 1, "files": {"chat_template.jinja": {"size": 1, "blob_id": "a"}}})");
    CHECK_THROWS_WITH(chat_template(), mentions("chat_template.jinja"));
    cache.write(tree, R"({"format_version": 1, "files": {"config.json": {"size": 1, "blob_id": "a"}}})");
  }
  CHECK(chat_template().empty());
}
