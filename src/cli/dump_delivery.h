// What the commands that dump attention share, for one text and for a file of rows.
#pragma once

#include "attn_run/batch/requests.h"
#include "dump_options.h"
#include "rows_options.h"

namespace attn_run {

// Writes the files, says so, and draws the map if that was asked for.
void deliver_dumps(const DumpOptions& dumps, const AttentionMap& map,
                   std::span<const std::filesystem::path> files, size_t threads);

// What can be found wrong with the dumps of rows before a model is opened.
void check_row_dumps(const DumpOptions& dumps);

// `in_use` are the files that the command reads, beside the model's and the rows'.
batch::Dumps row_dumps(const DumpOptions& dumps, const Engine& engine, const RowsOptions& rows,
                       std::vector<std::filesystem::path> in_use);

}  // namespace attn_run
