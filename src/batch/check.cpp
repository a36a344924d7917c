#include "check.h"

#include <charconv>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"

namespace attn_run::batch {
namespace {

// In hexadecimal digits.
constexpr size_t request_width = 12;
constexpr size_t word_width = 8;
constexpr size_t model_at = request_width + 1;
constexpr size_t settings_at = model_at + word_width + 1;
constexpr size_t check_width = settings_at + 2 * word_width;

uint32_t weight(std::string_view name) { return static_cast<uint32_t>(hash_text(name)); }

uint32_t word_at(std::string_view check, size_t at) {
  uint32_t word = 0;
  std::from_chars(check.data() + at, check.data() + at + word_width, word, 16);
  return word;
}

}  // namespace

Checks::Checks(const Workload& workload, const Options& options)
    : workload_(workload),
      settings_(workload.settings()),
      model_(fmt::format("{:08x}", static_cast<uint32_t>(options.model_hash))) {
  settings_.update(options.settings);
  for (const auto& [name, value] : settings_.items()) {
    if (value.is_null()) continue;
    const std::string text = value.dump(-1, ' ', false, Json::error_handler_t::replace);
    const auto hash = static_cast<uint32_t>(hash_text(text, hash_text(name)));
    sums_.plain += hash;
    sums_.weighted += hash * weight(name);
  }
}

std::string Checks::line_start(const Item& item) const {
  const Source& source = *item.source;
  const uint64_t request = random_bits(random_bits(source.hash, workload_.seed(source.row)), item.sample);
  std::string start = dump_json(workload_.identify(source));
  start.pop_back();
  fmt::format_to(std::back_inserter(start), R"(,"check":"{:012x}-{}-{:08x}{:08x}")",
                 request >> (64 - 4 * request_width), model_, sums_.plain, sums_.weighted);
  return start;
}

std::string Checks::difference(std::string_view line, const Item& item) const {
  Json found;
  try {
    found = parse_exact_json(line);
  } catch (const Error&) {
  }
  if (!found.contains("id") || !found.contains("check") || !found["check"].is_string() ||
      found["check"].get_ref<std::string&>().size() != check_width) {
    return "is not a whole result of this command";
  }
  const std::string check = found["check"];
  if (check.substr(model_at, word_width) != model_) return "was written with another model";
  const Sums sums{word_at(check, settings_at), word_at(check, settings_at + word_width)};
  if (sums.plain != sums_.plain || sums.weighted != sums_.weighted)
    return "was written with " + changed_setting(sums);

  const uint64_t input_line = item.source->row.line;
  const Json ids = workload_.identify(*item.source);
  for (const auto& [name, id] : ids.items()) {
    if (found[name] == id) continue;
    return fmt::format("has the {} {}, but the input's line {} has {}: the input or --shard has changed",
                       name, excerpt(found[name]), input_line, excerpt(id));
  }
  if (line_start(item).find(check) != std::string::npos) return "has been reformatted";
  return fmt::format("answers another request than the input's line {}: the input or --shard has changed",
                     input_line);
}

std::string Checks::changed_setting(Sums other) const {
  for (const auto& [name, value] : settings_.items()) {
    if ((sums_.plain - other.plain) * weight(name) != sums_.weighted - other.weighted) continue;
    return fmt::format("another setting of {} (now {})", name, value.is_null() ? "not set" : excerpt(value));
  }
  return "other settings (more than one differs)";
}

}  // namespace attn_run::batch
