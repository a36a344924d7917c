#include "attn_run/formats/npy.h"

#include <spdlog/fmt/fmt.h>

#include "attn_run/base/matrix.h"

namespace attn_run {

std::string npy_header(std::span<const size_t> shape) {
  const std::string magic("\x93NUMPY\x01\x00", 8);
  std::string fields = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
  for (const size_t size : shape) fields += fmt::format("{}, ", size);
  fields += ")}";
  // Two bytes of length follow the magic, and a newline ends the header on a multiple of 64 bytes.
  const size_t lead = magic.size() + 2;
  const size_t length = round_up(lead + fields.size() + 1, 64) - lead;
  fields.resize(length - 1, ' ');
  return magic + static_cast<char>(length % 256) + static_cast<char>(length / 256) + fields + '\n';
}

}  // namespace attn_run
