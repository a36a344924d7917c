#pragma once

#include <filesystem>
#include <string_view>

namespace attn_run::test {

// A path inside the checkout, such as "tests/fixtures/gpt2".
std::filesystem::path source_path(std::string_view relative);

inline std::filesystem::path fixture(std::string_view name) { return source_path("tests/fixtures") / name; }

// A new, empty folder that is removed with everything in it.
class TempFolder {
 public:
  TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Makes a file, and any folders on the way, and returns its path.
  std::filesystem::path write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace attn_run::test
