#include "tensor_places.h"

#include <algorithm>

#include "panels.h"
#include "text_half.h"

namespace attn_run {
namespace {

bool is_part_of(std::string_view name, std::string_view module, std::string_view part) {
  return !module.empty() && name.starts_with(module) && name.substr(module.size()) == part;
}

}  // namespace

bool TensorPlaces::is_embedding(std::string_view name) const {
  return std::ranges::any_of(
      embeddings(), [&](std::string_view module) { return is_part_of(bare(name), module, "weight"); });
}

bool TensorPlaces::is_head(std::string_view name) const {
  return is_part_of(bare(name), names_.head, "weight") || is_part_of(bare(name), names_.other_head, "weight");
}

bool TensorPlaces::is_table(std::string_view name) const {
  return is_embedding(name) || (is_head(name) && architecture_.config.head == Head::tokens);
}

bool TensorPlaces::is_inputs_first(std::string_view name) const {
  return names_.inputs_first && bare(name).starts_with(names_.layers);
}

std::string TensorPlaces::of(std::string_view name) const {
  const std::string plain = bare(name);
  if (is_head(name))
    return find(names_.other_head, "weight")
        .value_or(find(names_.head, "weight").value_or(std::string(names_.head) + "weight"));
  if (is_part_of(plain, names_.head, "bias")) {
    if (const auto place = find(names_.head_bias, "bias")) return *place;
  }
  return find(plain, "").value_or(plain);
}

std::vector<std::string> TensorPlaces::tied() const {
  std::vector<std::string_view> modules = embeddings();
  if (architecture_.tied && architecture_.config.head == Head::tokens) modules.push_back(names_.head);
  std::vector<std::string> places;
  const Source* first = nullptr;
  for (const std::string_view module : modules) {
    const std::string place = of(std::string(module) + "weight");
    if (const auto found = checkpoint_.find(place); found != checkpoint_.end()) {
      // As in transformers, two that were stored with different values stay apart.
      const Source& table = found->second;
      if (table.shape.size() != 2 || !is_float(table.type)) continue;
      if (first != nullptr && (table.shape != first->shape || !have_same_values(table, *first))) continue;
      first = &table;
    }
    places.push_back(place);
  }
  return places;
}

std::vector<std::string_view> TensorPlaces::embeddings() const {
  std::vector modules{names_.shared_embedding, names_.embedding, architecture_.source_names.embedding};
  std::erase(modules, "");
  return modules;
}

std::string TensorPlaces::bare(std::string_view name) const {
  const std::string plain = text_name(name).value_or("");
  return plain.substr(plain.starts_with(names_.prefix) ? names_.prefix.size() : 0);
}

std::optional<std::string> TensorPlaces::find(std::string_view module, std::string_view part) const {
  if (module.empty()) return std::nullopt;
  for (const std::string_view prefix : {names_.prefix, std::string_view()}) {
    std::string place = std::string(prefix).append(module).append(part);
    if (checkpoint_.contains(place)) return place;
  }
  return std::nullopt;
}

}  // namespace attn_run
