// A result line must prove that today's command would write it, and where it cannot, the user should learn
// which of some thirty settings differs. A line has no room for them all, and one hash of them all could
// only say "something". So a line holds two sums, as a code that locates one wrong digit does. With h(i) the
// hash of setting i's value (0 if it is not set) and w(i) the hash of its name, both modulo 2^32:
//
//   plain = sum of h(i)        weighted = sum of w(i) * h(i)
//
// Subtract the line's sums from today's, and every setting that is the same cancels. If only setting k
// differs, and its hash by d, what is left is d and w(k) * d. So k is the setting whose weight turns the
// first difference into the second. In small numbers: the weights are 2, 3 and 5, and the sums moved by 4 and
// 12; 12 = 3 * 4, so it was the second setting. If several differ, no weight fits. And since a setting that
// is not set adds nothing, a later version can add settings, and old files still match.
#include "check.h"

#include <algorithm>
#include <charconv>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"
#include "attn_run/formats/table_text.h"
#include "meaning.h"

namespace attn_run::batch {
namespace {

// In hexadecimal digits.
constexpr size_t request_width = 12;
constexpr size_t word_width = 8;
constexpr size_t model_at = request_width + 1;
constexpr size_t settings_at = model_at + word_width + 1;
constexpr size_t check_width = settings_at + 2 * word_width;

constexpr std::string_view check_key = R"(,"check":")";

// A name is hashed in the form that stored files have, whichever front end gave the setting.
uint64_t name_hash(std::string name) {
  std::ranges::replace(name, '_', '-');
  return hash_text("--" + (name == "choices" ? "choice" : name));
}

uint32_t weight(const std::string& name) { return static_cast<uint32_t>(name_hash(name)); }

uint32_t setting_hash(const std::string& name, const Json& value) {
  const std::string text = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  return value.is_null() ? 0 : static_cast<uint32_t>(hash_text(text, name_hash(name)));
}

uint32_t word_at(std::string_view digits, size_t at) {
  uint32_t word = 0;
  std::from_chars(digits.data() + at, digits.data() + at + word_width, word, 16);
  return word;
}

}  // namespace

LineParts::LineParts(std::string_view line) {
  if (!line.starts_with(R"({"id":)")) return;
  // An id that is an object may have a member of that name too.
  for (size_t at = line.find(check_key); at != line.npos; at = line.find(check_key, at + 1)) {
    const std::string_view value = line.substr(at + check_key.size());
    if (value.find('"') != check_width || value[model_at - 1] != '-') continue;
    ids = line.substr(0, at);
    check = value.substr(0, check_width);
    request = check.substr(0, request_width);
    model = check.substr(model_at, word_width);
    settings = check.substr(settings_at, 2 * word_width);
    rest = value.substr(check_width + 1);
    return;
  }
}

Checks::Checks(const Engine& engine, const Workload& workload, const Options& options, uint64_t model_hash,
               bool for_table)
    : workload_(workload),
      for_table_(for_table),
      settings_(workload.settings()),
      model_(fmt::format("{:08x}", static_cast<uint32_t>(model_hash))),
      mark_("since 0.1" + engine.model().prompts.format().tool_template) {
  // The GPU sums in another order, so its results are close to the CPU's, but not the same.
  settings_["attention_backend"] = engine.compute().backend == Backend::cuda ? Json("cuda") : Json();
  settings_.update(options.settings);
  // Dumps and ablation both name `stack`, and either may leave it null.
  for (const Json ablation = engine.ablation_settings(); const auto& [name, value] : ablation.items()) {
    if (settings_[name].is_null()) settings_[name] = value;
  }
  for (const auto& [name, value] : settings_.items()) {
    const uint32_t hash = setting_hash(name, value);
    sums_.plain += hash;
    sums_.weighted += hash * weight(name);
  }
}

std::string Checks::request_part(const Item& item, bool marked) const {
  const Record& record = *item.record;
  uint64_t request = random_bits(random_bits(record.hash, workload_.seed(record.row)), item.sample);
  if (marked) request = hash_text(mark_, request);
  return fmt::format("{:012x}", request >> (64 - 4 * request_width));
}

Json Checks::identify(const Record& record) const {
  return for_table_ ? Json{{"id", to_cell(record.id)}} : workload_.identify(record);
}

std::string Checks::line_start(const Item& item) const {
  std::string start = dump_json(identify(*item.record));
  start.pop_back();
  fmt::format_to(std::back_inserter(start), R"({}{}-{}-{:08x}{:08x}")", check_key,
                 request_part(item, !item.record->new_meaning.empty()), model_, sums_.plain, sums_.weighted);
  return start;
}

std::optional<std::string> Checks::changed_setting(const LineParts& line) const {
  const uint32_t plain = sums_.plain - word_at(line.settings, 0);
  const uint32_t weighted = sums_.weighted - word_at(line.settings, word_width);
  for (const auto& [name, value] : settings_.items()) {
    if (plain != 0 && plain * weight(name) == weighted) return name;
  }
  return std::nullopt;
}

bool Checks::was_and_is_set(const LineParts& line, const std::string& name) const {
  return !settings_[name].is_null() &&
         word_at(line.settings, 0) != sums_.plain - setting_hash(name, settings_[name]);
}

std::string Checks::setting_difference(const LineParts& line) const {
  const std::optional<std::string> name = changed_setting(line);
  if (!name) return "was written with other settings (more than one differs)";
  const Json& value = settings_[*name];
  if (*name == "prompt" && value.is_string()) {
    const uint32_t former = word_at(line.settings, 0) - sums_.plain + setting_hash(*name, value);
    for (const std::string& text : meaning::as_once_read(value.get<std::string>())) {
      if (setting_hash(*name, text) == former) return meaning::outdated(meaning::template_file);
    }
  }
  if (*name == "calibrate" && was_and_is_set(line, *name))
    return spell("was calibrated on other rows: `calibrate` has another number, or those rows have changed");
  return fmt::format("was written with another setting of {} (now {})", spell_name(*name),
                     value.is_null() ? "not set" : excerpt(value));
}

std::string Checks::difference(std::string_view line, const Item& item) const {
  Json found;
  try {
    found = parse_exact_json(line);
  } catch (const Error&) {
  }
  const LineParts old(line);
  if (!found.contains("id") || !found.contains("check")) return "is not a whole result of this command";
  if (old.ids.empty()) return "has been reformatted, or is no result of this command";
  const std::string start = line_start(item);
  const LineParts now(start);
  if (old.model != now.model)
    return fmt::format("was written with another model ({})", spell(meaning::model_files));
  if (old.settings != now.settings) return setting_difference(old);

  const Record& record = *item.record;
  if (old.request == request_part(item, false) && !record.new_meaning.empty())
    return meaning::outdated(record.new_meaning);
  Record rounded = record;
  rounded.hash = hash_text(dump_json(with_rounded_numbers(record.row.fields)));
  if (rounded.hash != record.hash &&
      old.request == request_part({std::make_shared<Record>(std::move(rounded)), item.sample}, false))
    return meaning::outdated(meaning::long_numbers);
  const Json ids = identify(record);
  for (const auto& [name, id] : ids.items()) {
    if (found[name] == id) continue;
    return fmt::format("has the {} {}, but the input's line {} has {}: the input or {} has changed", name,
                       excerpt(found[name]), record.row.line, excerpt(id), spell_name("shard"));
  }
  if (old.request == now.request) return "has been reformatted";
  return fmt::format(
      "answers another request than the input's line {}: the input or {} has changed, or an earlier "
      "attn-run read that row in another way",
      record.row.line, spell_name("shard"));
}

}  // namespace attn_run::batch
