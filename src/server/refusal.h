#pragma once

#include <exception>
#include <string>

#include "attn_run/base/json.h"

namespace attn_run::server {

// Thrown to answer a request with an error.
struct Refusal {
  unsigned status;
  std::string code;
  std::string message;
  std::string field = {};

  // For the exception in flight. An Error is the request's fault, and anything else is ours.
  static Refusal of_current_exception();

  // OpenAI's {"error": ...}.
  Json to_json() const;
};

// Thrown where the client has gone, or does not read.
struct HungUp {};

}  // namespace attn_run::server
