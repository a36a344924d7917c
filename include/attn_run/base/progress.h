#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace attn_run {

// How long jobs report: `done` of `total` units of `task`. It may be called often, from one thread at a
// time. A task's last call has done == total.
using Progress = std::function<void(std::string_view task, uint64_t done, uint64_t total)>;

inline void no_progress(std::string_view /*task*/, uint64_t /*done*/, uint64_t /*total*/) {}

}  // namespace attn_run
