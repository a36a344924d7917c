#pragma once

#include <cstddef>
#include <filesystem>
#include <string>

namespace attn_run {

// The limit on a model header, a tokenizer or any other file that is read whole.
inline constexpr size_t max_whole_file_bytes = size_t{256} << 20;

// How messages name an input: its path, or "stdin" for "-".
std::string input_name(const std::filesystem::path& path);

// A whole file, pipe or, for "-", stdin. More than `limit` bytes is an error.
std::string read_bytes(const std::filesystem::path& path, size_t limit = max_whole_file_bytes);

// The same, checked to be UTF-8 and without a leading BOM.
std::string read_text(const std::filesystem::path& path, size_t limit = max_whole_file_bytes);

}  // namespace attn_run
