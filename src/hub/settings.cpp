#include "attn_run/hub/settings.h"

#include <pwd.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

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

// "~" and "~user", at the start.
std::string expand_home(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  if (end == 1) return home_folder().string() + path.substr(end);
  const passwd* user = getpwnam(path.substr(1, end - 1).c_str());
  return user != nullptr ? user->pw_dir + path.substr(end) : path;
}

// $NAME and ${NAME}. One that is not set stays as it is written, as in Python.
std::string expand_variables(std::string path) {
  const auto is_word = [](char letter) {
    return is_name_character(letter) && letter != '-' && letter != '.';
  };
  for (size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    const size_t braces = path[at + 1] == '{' ? 1 : 0;
    const size_t start = at + 1 + braces;
    size_t end = start;
    while (is_word(path[end])) ++end;
    const char* value = std::getenv(path.substr(start, end - start).c_str());
    if (value == nullptr || (braces == 1 && path[end] != '}')) {
      ++at;
      continue;
    }
    path.replace(at, end + braces - at, value);
    at += std::string_view(value).size();
  }
  return path;
}

void read_timeout(const char* name, std::chrono::seconds& timeout) {
  constexpr uint64_t longest = 30000;  // within what libcurl accepts
  const uint64_t seconds = leading_number(variable({name}).value_or("")).value_or(0);
  if (seconds > 0) timeout = std::chrono::seconds(std::min(seconds, longest));
}

// In a shared cache the file may be another user's.
std::string text_if_readable(const fs::path& file) {
  return access(file.c_str(), R_OK) == 0 ? std::string(trimmed(without_bom(read_bytes(file)))) : "";
}

// `hf auth login` keeps each profile as a section of an INI file.
std::string token_of_profile(const std::string& profile, const fs::path& file) {
  std::istringstream lines(text_if_readable(file));
  bool is_wanted = false;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('[')) is_wanted = trimmed(line) == "[oauth-" + profile + "]";
    const size_t equals = line.find('=');
    if (is_wanted && equals != std::string::npos && trimmed(line.substr(0, equals)) == "hf_token")
      return std::string(trimmed(line.substr(equals + 1)));
  }
  spdlog::warn("HF_PROFILE is {}, but {} has no such login; going on without a token", profile,
               file.string());
  return "";
}

void find_token(const fs::path& hub_home, HubSettings& settings) {
  if (is_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return;
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, hub_home / "token");
  const auto profile = variable({"HF_PROFILE"});
  const auto given = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  settings.token_is_saved = profile || !given;
  if (profile) {
    settings.token = token_of_profile(*profile, file.parent_path() / "stored_tokens");
  } else {
    settings.token = given ? *given : text_if_readable(file);
  }
}

}  // namespace

// A Dockerfile, a job script or a .env file passes "~" and "$SCRATCH" on unexpanded.
fs::path path_variable(std::initializer_list<const char*> names, const fs::path& otherwise) {
  return expand_variables(expand_home(variable(names).value_or(otherwise)));
}

HubSettings hub_settings() {
  HubSettings settings;
  const fs::path home =
      path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  settings.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub");
  settings.endpoint = trimmed(variable({"HF_ENDPOINT"}).value_or(settings.endpoint), "/");
  find_token(home, settings);
  settings.uses_links = !is_on({"HF_HUB_DISABLE_SYMLINKS"});
  settings.shows_progress = !is_on({"HF_HUB_DISABLE_PROGRESS_BARS"});
  settings.offline = is_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.certificate_file =
      variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}).value_or("");
  settings.certificate_folder = variable({"SSL_CERT_DIR"}).value_or("");
  read_timeout("HF_HUB_ETAG_TIMEOUT", settings.lookup_timeout);
  read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", settings.download_timeout);
  return settings;
}

}  // namespace attn_run
