#include "attn_run/base/memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <new>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/error.h"

namespace attn_run {

void Unmap::operator()(std::byte* address) const { munmap(address, size); }

Buffer::Buffer(size_t bytes, Pages pages) {
  if (bytes == 0) return;
  void* address =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  madvise(address, bytes, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  memory_ = {static_cast<std::byte*>(address), Unmap{bytes}};
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status {};
  if (fstat(file.number(), &status) != 0) fail_system("cannot read", file.name());
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", file.name());
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) fail_system("cannot map", file.name());
  // Asks that the file be cached in large pieces, which every later run then maps with few faults.
  madvise(address, size, MADV_HUGEPAGE);
  memory_ = {static_cast<std::byte*>(address), Unmap{size}};
}

void MappedFile::release(Bytes part) const {
  const auto offset = static_cast<size_t>(part.data() - memory_.get());
  const size_t slack = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(memory_.get() + offset - slack, part.size() + slack, MADV_DONTNEED);
}

}  // namespace attn_run
