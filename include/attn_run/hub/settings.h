#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <thread>

namespace attn_run {

// Where the Hub and its cache are, and how to reach them.
struct HubSettings {
  std::string endpoint = "https://huggingface.co";  // with no final slash
  std::filesystem::path cache;
  std::string token;
  bool token_is_saved = false;  // by `hf auth login`; else it is from HF_TOKEN
  bool offline = false;
  bool uses_links = true;
  bool shows_progress = true;
  std::string certificate_file;  // both empty for the system's own
  std::string certificate_folder;
  std::chrono::seconds lookup_timeout{10};  // the longest silence from the server
  std::chrono::seconds download_timeout{10};
  std::function<void(std::chrono::seconds)> wait_to_retry = [](std::chrono::seconds pause) {
    std::this_thread::sleep_for(pause);
  };
};

// From the environment variables that Python's huggingface_hub reads.
HubSettings hub_settings();

// The first of these variables that is set, or else `otherwise`, with "~" and "$NAME" expanded.
std::filesystem::path path_variable(std::initializer_list<const char*> names,
                                    const std::filesystem::path& otherwise);

}  // namespace attn_run
