#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "attn_run/base/error.h"
#include "attn_run/model/hook.h"

namespace attn_run {

// A step has one hook. This is that one for several, which see it in the order in which they were added.
struct HookChain final : Hook {
  struct Link {
    Hook* hook = nullptr;                     // may be null
    std::optional<uint32_t> sequence;         // whose rows alone it sees
    std::optional<Error>* failure = nullptr;  // takes an Error of the hook's, so that the step goes on
  };

  HookChain(std::initializer_list<Hook*> hooks) {
    for (Hook* hook : hooks) add({hook});
  }

  void add(const Link& link) {
    if (link.hook != nullptr) links.push_back(link);
  }

  bool wants(Site site, size_t layer) const override {
    return std::ranges::any_of(links, [&](const Link& link) { return link.hook->wants(site, layer); });
  }

  bool wants_every_row() const override {
    return std::ranges::any_of(links, [](const Link& link) { return link.hook->wants_every_row(); });
  }

  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override {
    for (const auto& [hook, sequence, failure] : links) {
      const std::span<const Row> own =
          sequence ? std::span<const Row>(std::ranges::equal_range(rows, *sequence, {}, &Row::sequence))
                   : rows;
      if (own.empty() || !hook->wants(site, layer)) continue;
      const auto first = static_cast<size_t>(own.data() - rows.data());
      try {
        hook->visit(site, layer, own, values.slice({first, first + own.size()}));
      } catch (const Error& error) {
        if (failure == nullptr) throw;
        *failure = error;
      }
    }
  }

  std::vector<Link> links;
};

}  // namespace attn_run
