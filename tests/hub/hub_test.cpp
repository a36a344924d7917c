#include "attn_run/hub/hub.h"

#include <future>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "mock_hub.h"
#include "support/catch.h"
#include "support/files.h"

using namespace attn_run;
using namespace attn_run::test;
namespace fs = std::filesystem;

TEST_CASE("Hub ids are told from paths") {
  const HubId id = parse_hub_id("Org/name-1.5B@refs/pr/2:q4/m.gguf").value();
  CHECK(Texts{id.repo, id.revision, id.file} == Texts{"Org/name-1.5B", "refs/pr/2", "q4/m.gguf"});
  CHECK(parse_hub_id("org/name").value().revision == "main");
  for (const char* text : {"", "gpt2", "./m.bin", "../x", "/a", "a/", "a/b/c", "a/b@", "a/b:", "a/b c",
                           "a--b/c", "a/b@../x", "a/b:../x", "a/b:/x", "https://huggingface.co/a/b"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_hub_id(text));
  }
}

TEST_CASE_METHOD(MockHub, "a download is laid out as huggingface_hub expects, and then needs no request") {
  std::vector<uint64_t> reports;
  HubRepo repo = open("org/name", false, [&](std::string_view task, uint64_t done, uint64_t total) {
    if (task == "sub/weights" && total == weights.size()) reports.push_back(done);
  });
  CHECK_FALSE(repo.cached("config.json"));
  CHECK(repo.has("sub/weights"));
  CHECK(take_downloads().empty());
  const fs::path path = repo.fetch("sub/weights").value();
  CHECK(path == folder / "snapshots" / first_commit / "sub/weights");
  CHECK(fs::read_symlink(path) == "../../../blobs/" + weights_etag);
  CHECK(read_bytes(path) == weights);
  CHECK(read_bytes(folder / "refs/main") == first_commit);
  REQUIRE(reports.size() > 1);
  CHECK(std::count(reports.begin(), reports.end(), weights.size()) == 1);
  CHECK(reports.back() == weights.size());
  CHECK_FALSE(repo.fetch("optional.json"));
  CHECK(fs::exists(folder / ".no_exist" / first_commit / "optional.json"));

  server.take_requests();
  HubRepo again = open();
  CHECK(again.fetch("sub/weights") == path);
  CHECK_FALSE(again.has("optional.json"));
  CHECK(open("org/name@" + first_commit).fetch("sub/weights") == path);
  CHECK(server.take_requests().empty());
}

TEST_CASE_METHOD(MockHub, "all files come from one commit, until a refresh") {
  CHECK(content_of("config.json") == config);
  commit = std::string(40, '2');
  server.take_requests();
  CHECK(open().fetch("weights") == folder / "snapshots" / first_commit / "weights");
  CHECK(server.take_requests().at(0).target == "/org/name/resolve/" + first_commit + "/weights");

  CHECK(open("org/name", true).fetch("weights") == folder / "snapshots" / commit / "weights");
  CHECK(take_downloads().empty());
  CHECK(read_bytes(folder / "refs/main") == commit);
}

TEST_CASE_METHOD(MockHub, "revisions and file names are percent-encoded") {
  CHECK(open("org/name@refs/pr/1").fetch("a b?/config.json"));
  CHECK(server.take_requests().at(0).target == "/org/name/resolve/refs%2Fpr%2F1/a%20b%3F/config.json");
  CHECK(read_bytes(folder / "refs/refs/pr/1") == first_commit);
}

TEST_CASE_METHOD(MockHub, "offline, only the cache is used") {
  settings.offline = true;
  CHECK_THROWS_WITH(open().has("config.json"), mentions("HF_HUB_OFFLINE"));
  cache.write("models--org--name/refs/main", first_commit);
  cache.write("models--org--name/snapshots/" + first_commit + "/config.json", config);
  CHECK(content_of("config.json") == config);
  CHECK_THROWS_WITH(open().has("optional.json"), mentions("HF_HUB_OFFLINE"));
  cache.write("models--org--name/.no_exist/" + first_commit + "/optional.json", "");
  CHECK_FALSE(open().has("optional.json"));
  CHECK_THROWS_WITH(open().fetch("weights"), mentions("weights of org/name is not in the cache"));
  CHECK_THROWS_WITH(open("org/name", true), mentions("`refresh`"));
  CHECK(server.take_requests().empty());
}

TEST_CASE_METHOD(MockHub, "a cut download goes on from where it stopped") {
  SECTION("in the same run, for as long as it advances") {
    alter = [](const MockRequest&, MockReply& reply) { reply.hang_up_after = 10000; };
    CHECK(content_of("weights") == weights);
    const Texts ranges = take_downloads();
    CHECK(ranges.size() == 10);
    CHECK(ranges.back() == "bytes=90000-");
  }
  SECTION("in the next run, leaving no finished blob meanwhile") {
    alter = [](const MockRequest& request, MockReply& reply) {
      reply.hang_up_after = request.range.empty() ? 50000 : 0;
    };
    CHECK_THROWS_WITH(content_of("weights"), mentions("cannot download weights of org/name"));
    CHECK_FALSE(fs::exists(folder / "blobs" / weights_etag));
    CHECK_FALSE(fs::exists(folder / "snapshots"));
    alter = nullptr;
    take_downloads();
    CHECK(content_of("weights") == weights);
    CHECK(take_downloads() == Texts{"bytes=50000-"});
    CHECK(std::distance(fs::directory_iterator(folder / "blobs"), {}) == 1);
  }
  SECTION("or from the start, if the server ignores the range") {
    cache.write("models--org--name/blobs/" + weights_etag + ".incomplete", "aaa");
    alter = [&](const MockRequest& request, MockReply& reply) {
      reply = serve({request.method, request.target});
    };
    CHECK(content_of("weights") == weights);
    CHECK(take_downloads() == Texts{"bytes=3-"});
  }
  SECTION("or from the start, if what was kept is wrong") {
    cache.write("models--org--name/blobs/" + weights_etag + ".incomplete", "xyz");
    CHECK(content_of("weights") == weights);
    CHECK(take_downloads() == Texts{"bytes=3-", ""});
  }
}

TEST_CASE_METHOD(MockHub, "a busy server is tried again, after the pause that it asks for") {
  std::vector<MockReply> refusals{
      {429, {{"Retry-After", "7"}}}, {429, {{"RateLimit", "\"resolvers\";r=0;t=55"}}}, {502}};
  alter = [&](const MockRequest&, MockReply& reply) {
    if (refusals.empty()) return;
    reply = refusals.back();
    refusals.pop_back();
  };
  CHECK(content_of("config.json") == config);
  CHECK(pauses == std::vector<long>{1, 55, 7});

  pauses.clear();
  always({503});
  CHECK_THROWS_WITH(content_of("weights"), mentions("HTTP 503"));
  CHECK(pauses == std::vector<long>{1, 2, 4, 8, 8});
}

TEST_CASE_METHOD(MockHub, "a relative redirect keeps its query and the token") {
  alter = [](const MockRequest& request, MockReply& reply) {
    if (request.target.starts_with("/org"))
      reply = {307, {{"Location", "/api/config.json?etag=%22a%22"}}, "moved"};
  };
  CHECK(content_of("config.json") == config);
  const MockRequest last = server.take_requests().back();
  CHECK(last.target == "/api/config.json?etag=%22a%22");
  CHECK(last.authorization == "Bearer hf_secret");
}

TEST_CASE_METHOD(MockHub, "a redirect that carries the file's hash is believed, on the same origin too") {
  std::string stored = weights;
  alter = [&](const MockRequest& request, MockReply& reply) {
    reply = {302, {{"Location", "/store"}, {"X-Repo-Commit", commit}, {"X-Linked-Etag", weights_etag}}};
    if (request.target == "/store")
      reply = {200, {{"ETag", "of-the-store"}, {"X-Repo-Commit", commit}}, stored};
  };
  stored[5] = '?';
  CHECK_THROWS_WITH(content_of("weights"), mentions("arrived damaged"));
  stored = weights;
  CHECK(fs::read_symlink(open().fetch("weights").value()).filename() == weights_etag);
}

TEST_CASE_METHOD(MockHub, "advice on a refused token fits where the token came from") {
  always(
      {401,
       {{"X-Error-Message", GENERATE("OAuth token has expired", "Invalid credentials in Authorization header",
                                     "Invalid username or password.")}}});
  CHECK_THROWS_WITH(content_of("config.json"), mentions("HF_TOKEN") && !mentions("hf auth login"));
  settings.token_is_saved = true;
  CHECK_THROWS_WITH(content_of("config.json"), mentions("`hf auth login` again") && !mentions("HF_TOKEN"));
}

TEST_CASE_METHOD(MockHub, "another origin never sees the token") {
  MockServer other([&](const MockRequest& request) { return serve(request); });
  MockReply redirect{308, {{"Location", other.url() + "/weights?signature=1"}}, "moved"};
  size_t expected_requests = 2;
  SECTION("a mirror that passes everything on") {}
  SECTION("the store of a large file") {
    redirect.status = 302;
    redirect.headers.insert({{"X-Repo-Commit", commit},
                             {"X-Linked-Etag", weights_etag},
                             {"X-Linked-Size", "100000"},
                             {"ETag", "x"}});
    expected_requests = 1;
  }
  always(redirect);
  CHECK(content_of("weights") == weights);
  CHECK(fs::exists(folder / "blobs" / weights_etag));
  const auto requests = other.take_requests();
  CHECK(requests.size() == expected_requests);
  for (const MockRequest& request : requests) CHECK(request.authorization.empty());
}

TEST_CASE_METHOD(MockHub, "content that does not match its hash or size is not kept") {
  alter = [](const MockRequest&, MockReply& reply) { reply.body[1] = '?'; };
  CHECK_THROWS_WITH(content_of("config.json"), mentions("arrived damaged"));
  CHECK_THROWS_WITH(content_of("weights"), mentions("arrived damaged"));
  CHECK(fs::is_empty(folder / "blobs"));
  alter = [](const MockRequest&, MockReply& reply) { reply.headers["X-Linked-Size"] = "10"; };
  CHECK_THROWS_WITH(content_of("weights"), mentions("more than the 10 bytes"));
}

TEST_CASE_METHOD(MockHub, "no name can lead out of the cache") {
  for (const char* name : {"../weights", "a/../../weights", "/weights", "", "a\\b", "a\nb"}) {
    CHECK_THROWS_WITH(open().fetch(name), mentions("not a path inside it"));
  }
  CHECK(server.take_requests().empty());
  for (const char* header : {"ETag", "X-Linked-Etag", "X-Repo-Commit"}) {
    alter = [&](const MockRequest&, MockReply& reply) { reply.headers[header] = "../../outside"; };
    CHECK_THROWS_WITH(content_of("weights"), mentions("without a usable commit and ETag"));
  }
  always({404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", "../../outside"}}});
  CHECK_FALSE(open().has("weights"));
  CHECK(fs::is_empty(cache.path()));
}

TEST_CASE_METHOD(MockHub, "a refusal says what to do, without the token") {
  const std::vector<std::pair<MockReply, std::string>> cases{
      {{401, {{"X-Error-Code", "GatedRepo"}}}, "org/name is gated"},
      {{401, {{"X-Error-Message", "Invalid username or password."}}}, "Check its spelling"},
      {{404, {{"X-Error-Code", "RepoNotFound"}}}, "Check its spelling"},
      {{404}, "Check its spelling"},
      {{404, {{"X-Error-Code", "RevisionNotFound"}}}, "no branch, tag or commit 'main'"},
      {{401, {{"X-Error-Message", "Invalid credentials in Authorization header"}}}, "does not accept your"},
      {{403, {{"X-Error-Message", "Access to this resource is disabled."}}}, "has been disabled"},
      {{429, {{"X-Error-Code", "EgressLimitReached"}}}, "HTTP 429"},
      {{403, {{"X-Error-Message", "hf_secret may not"}}}, "refuses access"},
      {{302, {{"Location", "/again"}}}, "more than 10 times"},
      {{302, {{"Location", "file://" + (cache / "local").string()}}}, "not HTTPS"}};
  for (const auto& [reply, advice] : cases) {
    always(reply);
    CHECK_THROWS_WITH(content_of("config.json"), mentions(advice) && !mentions("hf_secret"));
  }
  CHECK(pauses.empty());
  settings.token = "hf_secret\nX: y";
  CHECK_THROWS_WITH(content_of("config.json"), mentions("stray character") && !mentions("hf_secret"));
}

TEST_CASE_METHOD(MockHub,
                 "a mirror's bare 404 is a missing file if the repository exists, but only for this run") {
  alter = [](const MockRequest& request, MockReply& reply) {
    if (reply.status == 404) reply = {request.target == "/api/models/org/name/revision/main" ? 200 : 404};
  };
  HubRepo repo = open();
  CHECK_FALSE(repo.has("first.json"));
  CHECK(repo.fetch("config.json"));
  CHECK_FALSE(repo.has("second.json"));
  CHECK_FALSE(fs::exists(folder / ".no_exist"));
  CHECK_FALSE(open().has("second.json"));

  always({404});
  CHECK_THROWS_WITH(open().has("weights"), mentions("was not found"));
  alter = nullptr;
  CHECK(open().has("weights"));
}

TEST_CASE_METHOD(MockHub, "a server that cannot be reached is reported at once") {
  // The mock cannot speak TLS, and the missing certificates end the attempt before it has to.
  settings.endpoint.replace(0, 4, "https");
  settings.certificate_file = cache / "missing.pem";
  settings.lookup_timeout = std::chrono::seconds(1);
  CHECK_THROWS_WITH(content_of("config.json"), mentions("cannot reach " + settings.endpoint));
  CHECK(pauses.empty());
}

TEST_CASE_METHOD(MockHub, "two downloads at once fetch the file once") {
  // The first holds its lock until the second has been told of the same blob.
  std::promise<void> second_asked;
  std::future<std::string> second;
  int lookups = 0;
  alter = [&](const MockRequest& request, MockReply&) {
    if (request.method == "HEAD" && ++lookups == 2) second_asked.set_value();
  };
  HubRepo first = open("org/name", false, [&](std::string_view, uint64_t, uint64_t) {
    if (second.valid()) return;
    second = std::async(std::launch::async, [&] { return content_of("weights"); });
    second_asked.get_future().wait_for(std::chrono::seconds(5));
    second.wait_for(std::chrono::milliseconds(50));
  });
  CHECK(read_bytes(first.fetch("weights").value()) == weights);
  CHECK(second.get() == weights);
  CHECK(take_downloads().size() == 1);
}

TEST_CASE("settings follow huggingface_hub's variables, the more specific first") {
  const TempFolder home;
  Environment environment;
  for (const char* name :
       {"HF_HOME", "XDG_CACHE_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN",
        "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE",
        "TRANSFORMERS_OFFLINE", "HF_PROFILE", "UNSET", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}) {
    environment.unset(name);
  }
  const auto with = [&](const std::string& name, const std::string& value) {
    environment.set(name, value);
    return hub_settings();
  };
  CHECK(with("HOME", home.path()).cache == home / ".cache/huggingface/hub");
  CHECK(with("XDG_CACHE_HOME", home / "xdg").cache == home / "xdg/huggingface/hub");
  environment.set("SCRATCH", "/scratch/me");
  CHECK(with("HF_HOME", "$SCRATCH/hf").cache == "/scratch/me/hf/hub");
  CHECK(with("HF_HOME", "${SCRATCH}2/$UNSET/${SCRATCH/$").cache == "/scratch/me2/$UNSET/${SCRATCH/$/hub");
  CHECK(with("HF_HOME", "~/hf").cache == home / "hf/hub");
  CHECK(with("HF_HUB_CACHE", home / "models").cache == home / "models");
  home.write("hf/token", "\xEF\xBB\xBFsaved\r\n");
  CHECK(with("HF_TOKEN", "").token == "saved");
  CHECK(hub_settings().token_is_saved);
  CHECK(with("HF_TOKEN", "given").token == "given");
  CHECK_FALSE(hub_settings().token_is_saved);
  home.write("hf/stored_tokens",
             "[oauth-home]\nhf_token = one\n\n[oauth-work]\nexpires_at = 1\nhf_token = two\n");
  CHECK(with("HF_PROFILE", "work").token == "two");
  CHECK(with("HF_PROFILE", "other").token.empty());
  environment.unset("HF_PROFILE");
  CHECK(with("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1").token.empty());
  CHECK_FALSE(with("HF_HUB_OFFLINE", "0").offline);
  CHECK(with("HF_HUB_OFFLINE", "True").offline);
  CHECK(with("HF_ENDPOINT", "https://mirror.example/hf/").endpoint == "https://mirror.example/hf");
  CHECK(with("CURL_CA_BUNDLE", "curl.pem").certificate_file == "curl.pem");
  CHECK(with("SSL_CERT_FILE", "ssl.pem").certificate_file == "ssl.pem");
  CHECK(with("HF_HUB_DOWNLOAD_TIMEOUT", "60").download_timeout.count() == 60);
  CHECK(with("HF_HUB_DOWNLOAD_TIMEOUT", "0").download_timeout.count() == 10);
  CHECK_FALSE(with("HF_HUB_DISABLE_SYMLINKS", "1").uses_links);
  CHECK_FALSE(with("HF_HUB_DISABLE_PROGRESS_BARS", "1").shows_progress);
}

TEST_CASE("files come from the real Hub into an empty cache", "[real]") {
  const TempFolder cache;
  HubSettings settings = hub_settings();
  settings.cache = cache.path();
  HubRepo repo({"distilbert/distilgpt2"}, false, no_progress, settings);
  CHECK_THAT(read_bytes(repo.fetch("config.json").value()), mentions("GPT2LMHeadModel"));
  CHECK(repo.has("model.safetensors"));
  CHECK_FALSE(repo.has("model.safetensors.index.json"));
}
