// Attention as a file, or as a drawing in the terminal.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "attn_run/base/output_file.h"
#include "attn_run/inspect/recorder.h"

namespace attn_run {

enum class DumpFormat { json, npy, html, svg };

// By the extension, in any letter case; "-" is JSON. Any other is a usage error.
DumpFormat dump_format(const std::filesystem::path& path);

// The files that dumps to these paths make: themselves and, for .npy, a header.
std::vector<std::filesystem::path> dump_files(std::span<const std::filesystem::path> paths);

// A usage error if the format cannot hold the selection, or if the dump could pass `max_bytes`. Of `map` it
// reads only what a Recorder's outline has, whose queries are those of a sequence of `most_tokens`.
void check_dump(const AttentionMap& map, size_t most_tokens, const std::filesystem::path& path,
                uint64_t max_bytes);

// The same, of all that a recorder may come to hold.
inline void check_dumps(const Recorder& recorder, std::span<const std::filesystem::path> paths,
                        uint64_t max_bytes) {
  for (const auto& path : paths) check_dump(recorder.outline(), recorder.most_tokens(), path, max_bytes);
}

// Returns the bytes written, to all of its files.
uint64_t write_dump(const AttentionMap& map, const std::filesystem::path& path, size_t threads);

// The same for a format that is one file, which .npy is not.
void write_dump(const AttentionMap& map, DumpFormat format, OutputFile& out, size_t threads);

// Every matrix, as numbers if they fit in `width` columns, else as a heat map. Without `colour` there are
// no escape codes.
std::string draw_attention(const AttentionMap& map, size_t width, bool colour, size_t threads);

}  // namespace attn_run
