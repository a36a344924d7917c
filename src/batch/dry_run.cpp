#include <fcntl.h>

#include <ranges>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/batch/run.h"
#include "check.h"
#include "items.h"

namespace attn_run::batch {
namespace {

// Safe for a terminal, with its line breaks kept.
std::string indented(std::string_view text) {
  std::string lines;
  for (const auto line : std::views::split(text, '\n'))
    lines += fmt::format("  {}\n", printable({line.begin(), line.end()}));
  return lines;
}

std::string list_settings(const Json& settings) {
  std::string lines;
  for (const auto& [name, value] : settings.items()) {
    if (value.is_null() || name == "model") continue;  // that one holds a hash, which no user typed
    lines += fmt::format("  {} {}\n", spell_name(name), excerpt(value));
  }
  return lines.empty() ? "" : "Settings:\n" + lines;
}

}  // namespace

Tally dry_run(const Engine& engine, Workload& workload, const Options& options) {
  ItemReader items(options.input, workload);
  Descriptor out("-", O_WRONLY);
  out.write(list_settings(Checks(engine, workload, options, 0).settings()));
  Tally tally;
  uint64_t longest = 0;
  uint64_t last_failed_line = 0;
  while (items.await(options.go_on, tally) && !items.ended() && options.go_on(tally)) {
    const Item item = items.take();
    const uint64_t line = item.record->row.line;
    ++tally.done;
    tally.fraction = item.fraction;
    Work work;
    try {
      work = start(workload, item);
    } catch (const Error& error) {
      ++tally.failed;
      if (std::exchange(last_failed_line, line) != line || item.sample == 0)
        out.write("Would fail:\n" + indented(at_line(item, error.what())));
      continue;
    }
    if (longest == 0) {
      out.write(fmt::format("The first prompt (line {}, {} tokens):\n{}", line,
                            with_commas(work.prompt.size()),
                            indented(engine.model().tokenizer.decode(work.prompt))));
    }
    longest = std::max<uint64_t>(longest, work.prompt.size());
    tally.tokens += work.tokens;
  }
  out.write(fmt::format("Results: {}, of which {} would fail\n", with_commas(tally.done),
                        with_commas(tally.failed)));
  out.write(fmt::format("Prompt tokens: {}; the longest prompt has {}, and the context holds {}\n",
                        with_commas(tally.tokens.prompt), with_commas(longest),
                        with_commas(engine.model().config().context)));
  if (!workload.only_reads())
    out.write(fmt::format("Output tokens: at most {}\n", with_commas(tally.tokens.output)));
  out.close();
  return tally;
}

}  // namespace attn_run::batch
