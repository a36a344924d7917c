// Loopback keeps other machines out, but not the web pages that are open on this one. Such a page can send to
// us in two ways. Directly: the browser then names the page's Origin, and asks first, in vain, before it
// sends JSON. Or by making its own name resolve to 127.0.0.1 (DNS rebinding): the Host is then that name.
#include "guard.h"

#include <nlohmann/json.hpp>

#include "attn_run/base/exact_json.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"

namespace attn_run::server {
namespace {

// Any port will do, since a tunnel or a container changes it.
bool is_own_host(const std::string& host, const Settings& settings) {
  const std::string name =
      host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
  return name == "localhost" || name == lower_case(settings.host) || is_loopback_address(name);
}

// The time that it takes does not tell how much of a guess was right.
bool is_key(std::string_view given, std::string_view key) {
  size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

void check_key(std::string_view authorization, std::string_view key) {
  constexpr std::string_view scheme = "bearer ";
  if (lower_case(authorization).starts_with(scheme) && is_key(authorization.substr(scheme.size()), key))
    return;
  throw Refusal{401, "invalid_api_key",
                "the API key is missing or wrong. Send the server's as \"Authorization: Bearer KEY\"."};
}

[[noreturn]] void refuse_foreign(std::string_view header, std::string_view value) {
  throw Refusal{403, "forbidden",
                fmt::format("the {} {} is not this server's own. To serve others, start it with "
                            "ATTN_RUN_API_KEY set.",
                            header, excerpt(show_stray_bytes(value)))};
}

}  // namespace

void check_client(const Exchange& exchange, const Settings& settings, bool is_public) {
  if (!settings.api_key.empty()) {
    if (!is_public) check_key(exchange.header("Authorization"), settings.api_key);
    return;
  }
  const std::string host = lower_case(exchange.header("Host"));
  const std::string origin = lower_case(exchange.header("Origin"));
  if (!host.empty() && !is_own_host(host, settings)) refuse_foreign("Host", host);
  if (!origin.empty() && origin != "http://" + host) refuse_foreign("Origin", origin);
}

Json read_json_body(Exchange& exchange) {
  const std::string type = lower_case(exchange.header("Content-Type"));
  if (type.substr(0, type.find_first_of("; ")) != "application/json") {
    throw Refusal{415, "unsupported_media_type",
                  "send the body as JSON, with the header \"Content-Type: application/json\"."};
  }
  const std::string text = exchange.read_body();
  Json body = in_context("the body", [&] { return parse_exact_json(without_bom(text)); });
  if (!body.is_object()) fail("the body must be a JSON object, but is {}", excerpt(body));
  return body;
}

}  // namespace attn_run::server
