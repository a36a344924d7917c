#include "attn_run/base/input_file.h"

#include <fcntl.h>

#include <array>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run {

std::string input_name(const std::filesystem::path& path) { return path == "-" ? "stdin" : path.string(); }

std::string read_bytes(const std::filesystem::path& path, size_t limit) {
  Descriptor file(path, O_RDONLY);
  const auto check_size = [&](size_t size) {
    if (size > limit) fail("{} is larger than the limit of {} MiB", file.name(), limit >> 20);
  };
  std::string bytes;
  std::error_code unknown;
  if (const size_t size = std::filesystem::file_size(path, unknown); !unknown) {
    check_size(size);
    bytes.reserve(size);
  }
  std::array<char, 65536> buffer;
  while (const size_t count = file.read(buffer)) {
    check_size(bytes.size() + count);
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

std::string read_text(const std::filesystem::path& path, size_t limit) {
  std::string text = read_bytes(path, limit);
  in_context(input_name(path), [&] { check_utf8(text); });
  text.erase(0, text.size() - without_bom(text).size());
  return text;
}

}  // namespace attn_run
