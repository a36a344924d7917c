#include "row_dumps.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "attn_run/report/dump.h"

namespace attn_run::batch {
namespace {

std::string with_name(std::string pattern, const std::string& name) {
  for (size_t at = 0; (at = pattern.find(id_mark, at)) != std::string::npos; at += name.size())
    pattern.replace(at, id_mark.size(), name);
  return pattern;
}

bool dump_exists(const std::filesystem::path& path) {
  return std::ranges::all_of(dump_files(std::array{path}), [](const std::filesystem::path& file) {
    std::error_code error;
    return file_size(file, error) > 0 && !error;
  });
}

}  // namespace

void check_dump_settings(const Engine& engine, const Dumps& dumps) {
  Selection any_rows = dumps.selection;
  any_rows.queries = {};
  check_dumps(*engine.recorder(Extent{1, 1, {0}}, any_rows), dumps.paths, dumps.max_bytes);
}

bool has_its_dumps(const Json& result) {
  return std::ranges::all_of(result.value("dumps", std::vector<std::string>()), dump_exists);
}

RowDumps::RowDumps(const Engine& engine, const Dumps& dumps, const Extent& extent, std::string name)
    : dumps_(&dumps), threads_(engine.compute().threads), name_(std::move(name)) {
  for (const auto& path : dumps.paths) files_.emplace_back(with_name(path, name_));
  check_outputs(dump_files(files_), dumps.in_use);
  recorder_ = engine.recorder(extent, dumps.selection);
  check_dumps(*recorder_, files_, dumps.max_bytes);
}

void RowDumps::write(std::span<const TokenId> token_ids, Work& work) const {
  const AttentionMap map = recorder_->map(token_ids);
  for (const auto& file : files_) {
    write_dump(map, file, threads_);
    work.extras["dumps"].push_back(file.string());
  }
  if (dumps_->show) dumps_->show(name_, map);
}

}  // namespace attn_run::batch
