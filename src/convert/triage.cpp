#include "triage.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <numeric>

namespace attn_run {
namespace {

struct Group {
  Parts parts;
  double harm = 0;

  // The harm that leaving the parts exact avoids, per weight that then runs slowly.
  double urgency(size_t cache_cost) const {
    size_t cost = 0;
    for (const Part& part : parts)
      cost += part.matrix != nullptr ? part.matrix->inputs * part.matrix->outputs : cache_cost;
    return harm / static_cast<double>(cost);
  }
};

}  // namespace

// Small harms add up, so halving the most urgent group again and again leads to the culprits in few trials.
std::vector<Part> triage(const std::vector<std::vector<Part>>& kinds, double budget,
                         const std::function<double(Parts)>& harm, const Progress& progress) {
  constexpr size_t most_trials = 48;
  constexpr std::string_view task = "Finding the parts that need more precision";
  size_t trials = 0;
  size_t cache_cost = SIZE_MAX;  // at a usual depth, about that of the smallest matrix
  std::vector<Group> groups;
  const auto measure = [&](Parts parts) {
    progress(task, trials++, most_trials);
    groups.push_back({parts, harm(parts)});
    spdlog::debug("quantizing {} to {} does a harm of {:.5f}", parts.front().name, parts.back().name,
                  groups.back().harm);
  };
  for (const std::vector<Part>& kind : kinds) {
    if (const Linear* matrix = kind.front().matrix)
      cache_cost = std::min(cache_cost, matrix->inputs * matrix->outputs);
    measure(kind);
  }

  const auto total_harm = [&] {
    return std::accumulate(groups.begin(), groups.end(), 0.0,
                           [](double sum, const Group& group) { return sum + group.harm; });
  };
  while (total_harm() > budget) {
    const auto worst =
        std::ranges::max_element(groups, {}, [&](const Group& group) { return group.urgency(cache_cost); });
    const Parts parts = worst->parts;
    groups.erase(worst);
    if (parts.size() == 1 || trials + 2 > most_trials) continue;
    measure(parts.first(parts.size() / 2));
    measure(parts.subspan(parts.size() / 2));
  }
  progress(task, most_trials, most_trials);

  std::vector<Part> harmless;
  for (const Group& group : groups) harmless.insert(harmless.end(), group.parts.begin(), group.parts.end());
  return harmless;
}

}  // namespace attn_run
