#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace attn_run {

// An open file whose every call is checked. Errors carry its name.
class Descriptor {
 public:
  // `flags` are those of open(2). "-" is stdin or stdout, whichever they ask for.
  Descriptor(const std::filesystem::path& path, int flags);
  // For a file that the user knows under another name.
  Descriptor(const std::filesystem::path& path, int flags, std::string name);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }
  const std::string& name() const { return name_; }

  // Waits for at least one byte. Returns how many were read, or 0 at the end.
  size_t read(std::span<char> buffer);
  // A terminal gets escapes in place of the characters that would steer it, so give it whole characters.
  void write(std::string_view bytes);
  void write_unescaped(std::string_view bytes);
  void close();

 private:
  std::string name_;
  int number_;
  bool is_terminal_ = false;
};

}  // namespace attn_run
