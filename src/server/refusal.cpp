#include "refusal.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"

namespace attn_run::server {

Refusal Refusal::of_current_exception() try { throw; } catch (const Refusal& refusal) {
  return refusal;
} catch (const Error& error) {
  const bool too_long = error.kind() == Error::Kind::too_long;
  return {400, too_long ? "context_length_exceeded" : "invalid_request", error.what(), error.field()};
} catch (const std::bad_alloc&) {
  return {503, "out_of_memory", "the server is out of memory. Try again later, or ask for less."};
} catch (const std::exception& error) {
  return {500, "server_error", error.what()};
}

Json Refusal::to_json() const {
  const char* type = status == 401   ? "authentication_error"
                     : status == 429 ? "rate_limit_error"
                     : status >= 500 ? "server_error"
                                     : "invalid_request_error";
  return {{"error",
           {{"message", message},
            {"type", type},
            {"param", field.empty() ? Json() : Json(field)},
            {"code", code}}}};
}

}  // namespace attn_run::server
