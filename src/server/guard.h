#pragma once

#include "attn_run/server/server.h"
#include "http.h"

namespace attn_run::server {

// A Refusal unless this client may use the server. What `is_public` tells nothing, so it needs no key.
void check_client(const Exchange& exchange, const Settings& settings, bool is_public);

// A Refusal or an Error unless the body is a JSON object, and is declared as JSON.
Json read_json_body(Exchange& exchange);

}  // namespace attn_run::server
