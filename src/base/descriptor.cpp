#include "attn_run/base/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

bool only_reads(int flags) { return (flags & O_ACCMODE) == O_RDONLY; }

std::string stream_name(int flags) { return only_reads(flags) ? "stdin" : "stdout"; }

}  // namespace

Descriptor::Descriptor(const std::filesystem::path& path, int flags)
    : Descriptor(path, flags, path == "-" ? stream_name(flags) : path.string()) {}

Descriptor::Descriptor(const std::filesystem::path& path, int flags, std::string name)
    : name_(std::move(name)),
      number_(path == "-" ? dup(only_reads(flags) ? STDIN_FILENO : STDOUT_FILENO)
                          : open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  if (number_ < 0) fail_system(only_reads(flags) ? "cannot read" : "cannot write", name_);
  is_terminal_ = !only_reads(flags) && isatty(number_) == 1;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

size_t Descriptor::read(std::span<char> buffer) {
  while (true) {
    const ssize_t count = ::read(number_, buffer.data(), buffer.size());
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EINTR) fail_system("cannot read", name_);
  }
}

void Descriptor::write(std::string_view bytes) {
  is_terminal_ ? write_unescaped(printable_except("\n\t", bytes)) : write_unescaped(bytes);
}

void Descriptor::write_unescaped(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_system("cannot write", name_);
    if (count > 0) bytes.remove_prefix(static_cast<size_t>(count));
  }
}

void Descriptor::close() {
  if (::close(std::exchange(number_, -1)) != 0) fail_system("cannot finish writing", name_);
}

}  // namespace attn_run
