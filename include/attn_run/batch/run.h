// A file of rows in, a line per result out: in order, in constant memory, and safe to stop at any moment.
#pragma once

#include <filesystem>
#include <functional>

#include "attn_run/batch/labels.h"
#include "attn_run/batch/workload.h"
#include "attn_run/engine/engine.h"

namespace attn_run::batch {

// Every `count`th result, from the `index`th.
struct Shard {
  uint64_t index = 0;
  uint64_t count = 1;

  // "I/N"; anything else is a usage error.
  static Shard parse(std::string_view text);
};

// The items that a run answers.
struct Input {
  std::filesystem::path path = "-";
  std::optional<RowFormat> format;
  std::optional<std::string> encoding;
  bool is_split = false;  // it holds what Batch::split wrote, to which the next two were already applied
  Shard shard;
  std::optional<uint64_t> limit;  // the last request's number
};

struct Tally {
  uint64_t kept = 0;               // lines that an earlier run wrote, and that did not run again
  uint64_t done = 0;               // lines, with those
  uint64_t failed = 0;             // of them
  uint64_t truncated = 0;          // of them, whose text was cut to fit
  TokenCount tokens;               // of this run
  std::optional<double> fraction;  // of the input that is done
  double kept_fraction = 0;        // that the kept lines answer
  std::string first_error;         // of the first that failed
  LabelCounts labels;              // of the lines that are done
};

struct Options {
  Input input;
  // A table if it ends in .csv or .tsv, an array of vectors if in .npy, and else JSON Lines.
  std::filesystem::path output = "-";
  bool overwrite = false;

  Json settings = Json::object();       // that change results, beside the workload's and the engine's
  std::optional<std::string> expected;  // the field that holds each row's right answer

  // Called often, while it waits too. Returning false stops the run, after a whole line.
  std::function<bool(const Tally&)> go_on = [](const Tally&) { return true; };
};

// A usage error if the name asks for a format that cannot be resumed. It needs no model, so it can come
// first.
void check_output_name(const std::filesystem::path& output, bool overwrite, bool has_vectors);

// The file that has the output's lines: itself, or for an array NAME.npy.jsonl.
std::filesystem::path lines_file(const std::filesystem::path& output, bool overwrite);

// Answers the items that the output file lacks, or has failed lines for.
Tally run(Engine& engine, Workload& workload, const Options& options);

// Prints the first prompt, the settings, token totals and the lines that would fail. The model does not run.
Tally dry_run(const Engine& engine, Workload& workload, const Options& options);

// Mends the lines that the output file has, as run() does, and prints the items after them, one a line. Any
// process with the same model and settings answers each with the very line that run() would add.
Tally split(Engine& engine, Workload& workload, const Options& options);

}  // namespace attn_run::batch
