#include "attn_run/hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "attn_run/base/input_file.h"
#include "attn_run/base/utf8.h"
#include "text.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;
using namespace hub;

// The first of these variables that is set and not blank.
std::optional<std::string> variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && !trimmed(value).empty()) return std::string(trimmed(value));
  }
  return std::nullopt;
}

bool is_on(std::initializer_list<const char*> names) {
  const std::string value = lower_case(variable(names).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path home_folder() {
  if (const auto home = variable({"HOME"})) return *home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : ".";
}

// A leading "~" is the home folder: a Dockerfile or a job script passes it on unexpanded.
fs::path path_variable(std::initializer_list<const char*> names, const fs::path& otherwise) {
  const std::string path = variable(names).value_or(otherwise);
  return path == "~" || path.starts_with("~/") ? home_folder().string() + path.substr(1) : path;
}

void read_timeout(const char* name, std::chrono::seconds& timeout) {
  constexpr uint64_t longest = 30000;  // within what libcurl accepts
  if (const auto seconds = leading_number(variable({name}).value_or(""))) {
    timeout = std::chrono::seconds(std::clamp<uint64_t>(*seconds, 1, longest));
  }
}

std::string find_token(const fs::path& hub_home) {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  if (const auto token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"})) return *token;
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, hub_home / "token");
  // In a shared cache the file may be another user's.
  if (access(file.c_str(), R_OK) != 0) return "";
  return std::string(trimmed(without_bom(read_bytes(file))));
}

}  // namespace

HubSettings hub_settings() {
  HubSettings settings;
  const fs::path home =
      path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  settings.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub");
  settings.endpoint = trimmed(variable({"HF_ENDPOINT"}).value_or(settings.endpoint), "/");
  settings.token = find_token(home);
  settings.offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.certificate_file =
      variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}).value_or("");
  settings.certificate_folder = variable({"SSL_CERT_DIR"}).value_or("");
  read_timeout("HF_HUB_ETAG_TIMEOUT", settings.lookup_timeout);
  read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", settings.download_timeout);
  return settings;
}

}  // namespace attn_run
