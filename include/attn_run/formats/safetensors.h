#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "attn_run/base/memory.h"
#include "attn_run/base/output_file.h"
#include "attn_run/base/tensor.h"

namespace attn_run {

using Metadata = std::map<std::string, std::string, std::less<>>;

// A mapped safetensors file. Every tensor has been checked to lie inside it and to match its shape.
struct Safetensors {
  MappedFile file;
  Tensors tensors;
  Metadata metadata;
};

Safetensors open_safetensors(const std::filesystem::path& path);

// The data starts on a 4,096-byte boundary, and tensors follow in the order of their names. So if every
// size is a multiple of 64 bytes, every tensor is aligned to 64.
void write_safetensors(OutputFile& out, const Tensors& tensors, const Metadata& metadata);

// Only what comes before the data, for a writer that has no bytes yet. Sizes follow from the shapes.
void write_safetensors_header(OutputFile& out, const Tensors& tensors, const Metadata& metadata);

}  // namespace attn_run
