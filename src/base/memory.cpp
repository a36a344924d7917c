#include "attn_run/base/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <new>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/error.h"

namespace attn_run {
namespace {

struct stat status_of(const Descriptor& file) {
  struct stat status {};
  if (fstat(file.number(), &status) != 0) fail_system("cannot read", file.name());
  return status;
}

int64_t modified_at(const struct stat& status) {
  return int64_t{status.st_mtim.tv_sec} * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

void Unmap::operator()(std::byte* address) const { munmap(address, size); }

Buffer::Buffer(size_t bytes, Pages pages) {
  if (bytes == 0) return;
  void* address =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  madvise(address, bytes, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  memory_ = {static_cast<std::byte*>(address), Unmap{bytes}};
}

MappedFile::MappedFile(const std::filesystem::path& path)
    : file_(std::make_unique<Descriptor>(path, O_RDONLY | O_NONBLOCK)) {
  const struct stat status = status_of(*file_);
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", file_->name());
  modified_ = modified_at(status);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_->number(), 0);
  if (address == MAP_FAILED) fail_system("cannot map", file_->name());
  // Asks that the file be cached in large pieces, which every later run then maps with few faults.
  madvise(address, size, MADV_HUGEPAGE);
  memory_ = {static_cast<std::byte*>(address), Unmap{size}};
}

void MappedFile::check_unchanged() const {
  const struct stat status = status_of(*file_);
  if (modified_at(status) == modified_ && static_cast<size_t>(status.st_size) == bytes().size()) return;
  fail(
      "{} was written to while it was in use.\nRun the command again. To replace a model safely, write the "
      "new "
      "one under another name and rename it.",
      file_->name());
}

void MappedFile::release(Bytes part) const {
  const auto offset = static_cast<size_t>(part.data() - memory_.get());
  const size_t slack = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(memory_.get() + offset - slack, part.size() + slack, MADV_DONTNEED);
}

}  // namespace attn_run
