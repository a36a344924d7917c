#include "look.h"

#include "attn_run/base/error.h"
#include "attn_run/base/output_file.h"
#include "attn_run/base/team.h"
#include "attn_run/report/dump.h"
#include "report/writers.h"

namespace attn_run::python {

std::string Look::header() const { return dump_header(map); }

Chore Look::weigh(std::vector<std::pair<size_t, size_t>> matrices) const {
  const size_t cells = map.queries.size() * map.keys();
  if (const uint64_t bytes = matrices.size() * cells * sizeof(float); bytes > max_bytes) {
    fail_usage(
        "the weights would take {}, and `max_dump_size` is {}.\nRead one at a time with head(), pick fewer "
        "`heads` or `queries`, or raise the limit.",
        format_size(bytes), format_size(max_bytes));
  }
  return Chore([*this, matrices = std::move(matrices), cells](const Progress& /*progress*/) {
    auto floats = std::make_shared<Floats>();
    floats->values.resize(matrices.size() * cells);
    parallel_for(threads, cells > 0 ? matrices.size() : 0, [&](size_t i) {
      const Rows out{floats->values.data() + i * cells, map.queries.size(), map.keys()};
      map.compute(matrices[i].first, matrices[i].second, map.queries, out);
    });
    return floats;
  });
}

Chore Look::save(const std::filesystem::path& path) const {
  check_outputs(dump_files(std::span(&path, 1)), model_files);
  check_dump(map, map.tokens.size(), path, max_bytes);
  return Chore([*this, path](const Progress& /*progress*/) {
    write_dump(map, path, threads);
    return std::string();
  });
}

}  // namespace attn_run::python
