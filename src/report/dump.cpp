#include "attn_run/report/dump.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/formats/npy.h"
#include "attn_run/inspect/attention_blocks.h"
#include "writers.h"

namespace attn_run {
namespace {

namespace fs = std::filesystem;

fs::path npy_header_path(const fs::path& path) { return path.string() + ".json"; }

void check_npy(const AttentionMap& map, const fs::path& path) {
  if (map.top_keys) {
    fail_usage("{}: .npy holds whole rows, so it cannot take `top_keys`. Write .json, or drop `top_keys`.",
               path.string());
  }
}

// [layer, head, query, key] if each layer has as many heads; else those two axes are one.
std::vector<size_t> npy_shape(const AttentionMap& map) {
  for (size_t layer = 1; layer < map.layers.size(); ++layer) {
    if (map.matrices(layer) != map.matrices(0)) return {count_matrices(map), map.queries.size(), map.keys()};
  }
  return {map.layers.size(), map.matrices(0), map.queries.size(), map.keys()};
}

// Returns the size of the header's own file.
uint64_t write_npy(const AttentionMap& map, const fs::path& path, OutputFile& file, size_t threads) {
  check_npy(map, path);
  OutputFile header(npy_header_path(path));
  header.write(dump_header(map) + "\n");
  file.write(npy_header(npy_shape(map)));
  stream_blocks<std::vector<float>>(
      map, threads,
      [](const AttentionBlock&, ConstRows rows, std::vector<float>& part) {
        part.assign(rows.data, rows.data + rows.rows * rows.columns);
      },
      [&](const AttentionBlock&, const std::vector<float>& part) {
        file.write(std::as_bytes(std::span(part)));
      });
  header.commit();
  return header.size();
}

uint64_t most_bytes(const AttentionMap& map, size_t tokens, DumpFormat format) {
  switch (format) {
    case DumpFormat::json: return most_json_bytes(map, tokens);
    case DumpFormat::html: return most_html_bytes(map, tokens);
    case DumpFormat::svg: return most_svg_bytes(map, tokens);
    case DumpFormat::npy: break;
  }
  return header_bytes(map, tokens) +
         count_matrices(map) * map.queries.size() * most_keys(map, tokens) * sizeof(float);
}

// The options that would shrink this dump.
std::string smaller_choices(const AttentionMap& map, DumpFormat format) {
  std::vector<std::string_view> choices;
  if (count_matrices(map) > 1) choices.push_back("`heads`");
  if (map.queries.size() > 1) choices.push_back("`queries` answer or last");
  if (count_matrices(map) > map.layers.size()) choices.push_back("`merge_heads` mean");
  if (format == DumpFormat::json) choices.push_back(map.top_keys ? "a lower `top_keys`" : "`top_keys` 8");
  if (format == DumpFormat::npy) choices.push_back("`top_keys` 8 in a .json");
  return spell(
      fmt::format("{}{}a lower `max_tokens`", fmt::join(choices, ", "), choices.empty() ? "" : " or "));
}

}  // namespace

uint64_t count_cells(const AttentionMap& map, size_t most_per_row) {
  uint64_t cells = 0;
  for (size_t layer = 0; layer < map.layers.size(); ++layer) {
    for (size_t query = map.queries.begin; query < map.queries.end; ++query) {
      cells += map.matrices(layer) * std::min(most_per_row, map.layers[layer].visible(query).size());
    }
  }
  return cells;
}

DumpFormat dump_format(const fs::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (path == "-" || extension == ".json") return DumpFormat::json;
  if (extension == ".npy") return DumpFormat::npy;
  if (extension == ".html") return DumpFormat::html;
  if (extension == ".svg") return DumpFormat::svg;
  fail_usage(
      "`dump_attention` {}: the name must end in .json, .npy, .html or .svg, or be - for JSON on stdout",
      path.string());
}

std::vector<fs::path> dump_files(std::span<const fs::path> paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    files.push_back(path);
    if (dump_format(path) == DumpFormat::npy) files.push_back(npy_header_path(path));
  }
  return files;
}

void check_dump(const AttentionMap& map, size_t most_tokens, const fs::path& path, uint64_t max_bytes) {
  const DumpFormat format = dump_format(path);
  if (format == DumpFormat::npy) check_npy(map, path);
  const uint64_t bytes = most_bytes(map, most_tokens, format);
  if (bytes <= max_bytes) return;
  fail_usage(
      "{} could reach {} for {} tokens, and `max_dump_size` is {}.\nShrink it with {}, or raise the limit.",
      path == "-" ? "the dump" : path.string(), format_size(bytes), with_commas(most_tokens),
      format_size(max_bytes), smaller_choices(map, format));
}

void write_dump(const AttentionMap& map, DumpFormat format, OutputFile& out, size_t threads) {
  switch (format) {
    case DumpFormat::json: return write_json(map, out, threads);
    case DumpFormat::html: return write_html(map, out, threads);
    case DumpFormat::svg: return write_svg(map, out, threads);
    case DumpFormat::npy: fail_usage(".npy needs a path, since its header is a second file");
  }
}

uint64_t write_dump(const AttentionMap& map, const fs::path& path, size_t threads) {
  const DumpFormat format = dump_format(path);
  OutputFile file(path);
  uint64_t beside = 0;
  if (format == DumpFormat::npy) {
    beside = write_npy(map, path, file, threads);
  } else {
    write_dump(map, format, file, threads);
  }
  file.commit();
  return file.size() + beside;
}

}  // namespace attn_run
