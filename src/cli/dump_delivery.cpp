#include "dump_delivery.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "terminal.h"

namespace attn_run {
namespace {

std::string describe_lengths(const AttentionMap& map) {
  if (map.kind == AttentionKind::encoder) return fmt::format("{} tokens", with_commas(map.tokens.size()));
  const std::string generated = with_commas(map.tokens.size() - map.prompt_tokens);
  if (map.source) return fmt::format("{} source and {} generated tokens", with_commas(map.keys()), generated);
  if (map.has_encoder) return fmt::format("{} generated tokens", generated);
  return fmt::format("{} prompt and {} generated tokens", with_commas(map.prompt_tokens), generated);
}

}  // namespace

void deliver_dumps(const DumpOptions& dumps, const AttentionMap& map,
                   std::span<const std::filesystem::path> files, size_t threads) {
  for (const std::filesystem::path& file : files) {
    const uint64_t bytes = write_dump(map, file, threads);
    spdlog::info("wrote {} of attention to {}: {}", format_size(bytes),
                 file == "-" ? "stdout" : printable(file.string()), describe_lengths(map));
  }
  if (dumps.shows()) print(draw_attention(map, terminal_width(Stream::out), wants_colour(), threads));
}

void check_row_dumps(const DumpOptions& dumps) {
  dumps.check();
  for (const auto& file : dumps.files()) {
    if (file.string().find(batch::id_mark) != std::string::npos) continue;
    fail_usage("--dump-attention: each request needs its own file, so put {0} in '{1}', as in dumps/{0}.json",
               batch::id_mark, printable(file.string()));
  }
  check_outputs(dump_files(dumps.files()), {});
}

batch::Dumps row_dumps(const DumpOptions& dumps, const Engine& engine, const RowsOptions& rows,
                       std::vector<std::filesystem::path> in_use) {
  std::ranges::copy(rows.files(), std::back_inserter(in_use));
  std::ranges::copy(engine.model().files, std::back_inserter(in_use));
  batch::Dumps all{dumps.selection(engine), dumps.files(), dumps.max_bytes(), std::move(in_use)};
  if (!dumps.shows()) return all;
  // On stderr, since stdout is for the results.
  all.show = [threads = engine.compute().threads](const std::string& name, const AttentionMap& map) {
    spdlog::info("the attention of {}:\n{}", name,
                 draw_attention(map, terminal_width(Stream::error), false, threads));
  };
  return all;
}

}  // namespace attn_run
