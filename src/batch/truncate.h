#pragma once

#include <functional>

#include "attn_run/generate/plan.h"

namespace attn_run::batch {

struct Fitted {
  std::shared_ptr<const Plan> plan;
  size_t truncated_tokens = 0;
};

// Plans a row's request, keeping as much of the start of `field` as leaves room for the whole output.
Fitted plan_truncated(const Planner& planner, const Json& fields, const std::string& field,
                      const std::function<Request(const Json& fields)>& make_request);

}  // namespace attn_run::batch
