#include "support/files.h"

#include <cstdlib>

#include "attn_run/base/error.h"
#include "attn_run/base/output_file.h"

namespace attn_run::test {

std::filesystem::path source_path(std::string_view relative) {
  return std::filesystem::path(ATTN_RUN_SOURCE_DIR) / relative;
}

TempFolder::TempFolder() {
  std::string name = std::filesystem::temp_directory_path() / "attn-run-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) fail_system("cannot make", name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TempFolder::write(std::string_view name, std::string_view content) const {
  OutputFile file(path_ / name);
  file.write(content);
  file.commit();
  return path_ / name;
}

}  // namespace attn_run::test
