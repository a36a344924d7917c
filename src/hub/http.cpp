#include "http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <exception>

#include "attn_run/base/shared_library.h"
#include "text.h"

namespace attn_run::hub {
namespace {

// libcurl knows only the place of the distribution that built it, and a wheel takes it to others.
const char* system_certificates() {
  for (const char* file :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (access(file, R_OK) == 0) return file;
  }
  return nullptr;
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// What libcurl's callbacks work on. An exception may not pass through libcurl, so it waits here.
struct Exchange {
  const Request& request;
  Reply reply;
  std::exception_ptr error;
  size_t discarded = 0;  // bytes of a body that nobody wants
  bool abandoned() const { return discarded > 65536; }
};

size_t on_header(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  const std::string_view line(data, size);
  Reply& reply = exchange->reply;
  if (line.starts_with("HTTP/")) {
    reply.status = static_cast<long>(leading_number(line.substr(line.find(' ') + 1)).value_or(0));
    reply.headers.clear();
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    reply.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }
  return reply.headers.size() <= 1000 ? size : 0;
}

size_t on_body(char* data, size_t /*one*/, size_t size, Exchange* exchange) {
  if (!exchange->reply.succeeded()) {
    exchange->discarded += size;
    return exchange->abandoned() ? 0 : size;
  }
  try {
    exchange->request.receive(exchange->reply, {data, size});
    return size;
  } catch (...) {
    exchange->error = std::current_exception();
    return 0;
  }
}

}  // namespace

// Linked, libcurl and the libraries under it would add 5 ms to the 2.5 ms that any command takes to start.
struct HttpClient::Curl {
  SharedLibrary library{ATTN_RUN_CURL_SONAME, "downloading"};
  decltype(&curl_easy_init) create = library.find("curl_easy_init");
  decltype(&curl_easy_cleanup) destroy = library.find("curl_easy_cleanup");
  decltype(&curl_easy_setopt) set_option = library.find("curl_easy_setopt");
  decltype(&curl_easy_perform) perform = library.find("curl_easy_perform");
  decltype(&curl_easy_getinfo) get_info = library.find("curl_easy_getinfo");
  decltype(&curl_easy_strerror) describe = library.find("curl_easy_strerror");
  decltype(&curl_slist_append) append = library.find("curl_slist_append");
  decltype(&curl_slist_free_all) free_list = library.find("curl_slist_free_all");
  decltype(&curl_url) create_url = library.find("curl_url");
  decltype(&curl_url_cleanup) destroy_url = library.find("curl_url_cleanup");
  decltype(&curl_url_set) set_url = library.find("curl_url_set");
  decltype(&curl_url_get) get_url = library.find("curl_url_get");
  decltype(&curl_free) free_text = library.find("curl_free");

  std::array<char, CURL_ERROR_SIZE> message{};
  Owned<CURL> handle{create(), destroy};

  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = set_option(handle.get(), option, value);
    if (code != CURLE_OK) fail("libcurl refuses option {}: {}", static_cast<int>(option), describe(code));
  }

  template <class Value>
  Value get(CURLINFO info) {
    Value value{};
    get_info(handle.get(), info, &value);
    return value;
  }
};

std::string_view Reply::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

HttpClient::HttpClient(const HubSettings& settings) : curl_(std::make_unique<Curl>()) {
  curl_->set(CURLOPT_USERAGENT, "attn-run/" ATTN_RUN_VERSION);
  curl_->set(CURLOPT_ERRORBUFFER, curl_->message.data());
  curl_->set(CURLOPT_HEADERFUNCTION, on_header);
  curl_->set(CURLOPT_WRITEFUNCTION, on_body);
  curl_->set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_->set(CURLOPT_BUFFERSIZE, 1L << 19);
  curl_->set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  const std::string& chosen = settings.certificate_file;
  if (const char* file = chosen.empty() ? system_certificates() : chosen.c_str())
    curl_->set(CURLOPT_CAINFO, file);
  if (!settings.certificate_folder.empty()) curl_->set(CURLOPT_CAPATH, settings.certificate_folder.c_str());
}

HttpClient::~HttpClient() = default;

Reply HttpClient::send(const Request& request) {
  Owned<curl_slist> headers(curl_->append(nullptr, "Accept-Encoding: identity"), curl_->free_list);
  for (const std::string& header : request.headers) curl_->append(headers.get(), header.c_str());
  Exchange exchange{request};
  curl_->set(CURLOPT_URL, request.url.c_str());
  curl_->set(request.receive ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_->set(CURLOPT_HTTPHEADER, headers.get());
  curl_->set(CURLOPT_HEADERDATA, &exchange);
  curl_->set(CURLOPT_WRITEDATA, &exchange);
  curl_->set(CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.timeout.count()));
  curl_->set(CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.timeout.count()));

  const CURLcode code = curl_->perform(curl_->handle.get());
  if (exchange.error) std::rethrow_exception(exchange.error);
  Reply& reply = exchange.reply;
  if (code != CURLE_OK && !exchange.abandoned()) {
    reply.failure = curl_->message[0] != '\0' ? curl_->message.data() : curl_->describe(code);
  }
  reply.connected = curl_->get<long>(CURLINFO_REQUEST_SIZE) > 0;
  if (const char* redirect = curl_->get<char*>(CURLINFO_REDIRECT_URL)) reply.redirect = redirect;
  return std::move(reply);
}

std::string HttpClient::origin(const std::string& url) const {
  const Owned<CURLU> parsed(curl_->create_url(), curl_->destroy_url);
  if (curl_->set_url(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_->get_url(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const Owned<void> owner(text, curl_->free_text);
    return text != nullptr ? lower_case(text) : "";
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  const std::string port = part(CURLUPART_PORT);
  if (scheme != "http" && scheme != "https") return "";
  return scheme + "://" + part(CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
}

}  // namespace attn_run::hub
