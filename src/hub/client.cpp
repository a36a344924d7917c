#include "client.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "text.h"

namespace attn_run::hub {
namespace {

constexpr unsigned max_retries = 5;
constexpr unsigned max_redirects = 10;
constexpr size_t max_listing_bytes = size_t{16} << 20;
constexpr uint64_t max_pause_seconds = 300;  // the window of the Hub's rate limit

std::string percent_encoded(std::string_view text, bool keep_slashes) {
  std::string encoded;
  for (const char letter : text) {
    const bool keep = is_name_character(letter) || (keep_slashes && letter == '/');
    encoded += keep ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<uint8_t>(letter));
  }
  return encoded;
}

std::optional<uint64_t> number_after(std::string_view label, std::string_view text) {
  const size_t at = text.find(label);
  return at == std::string_view::npos ? std::nullopt : leading_number(text.substr(at + label.size()));
}

bool is_temporary(const Reply& reply) {
  if (reply.header("x-error-code") == "EgressLimitReached") return false;
  const long status = reply.status;
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

std::optional<uint64_t> pause_asked_for(const Reply& reply) {
  const auto reset = reply.status == 429 ? number_after("t=", reply.header("ratelimit")) : std::nullopt;
  return reset ? reset : leading_number(reply.header("retry-after"));
}

std::string_view etag_of(const Reply& reply) {
  std::string_view etag = reply.header("x-linked-etag");
  if (etag.empty()) etag = reply.header("etag");
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  return trimmed(etag, "\"");
}

// A file that grows as its download goes on, over any number of replies.
class PartialFile {
 public:
  PartialFile(const std::filesystem::path& path, const RemoteFile& remote)
      : file_(path, O_WRONLY | O_CREAT | O_APPEND), remote_(remote), size_(std::filesystem::file_size(path)) {
    if (size_ > remote.size.value_or(0)) cut_to(0);
  }

  uint64_t size() const { return size_; }

  // A server may send more than the range that was asked for: with status 200, the whole file.
  void start(const Reply& reply) {
    const auto first = reply.status == 200 ? 0 : number_after("bytes ", reply.header("content-range"));
    if (!first || *first > size_) fail("the server sent the wrong part of {}. Try again.", remote_.name);
    cut_to(*first);
  }

  void append(std::string_view piece) {
    if (remote_.size && size_ + piece.size() > *remote_.size) {
      cut_to(0);
      fail("the server sent more than the {} bytes of {}. Try again.", with_commas(*remote_.size),
           remote_.name);
    }
    file_.write(piece);
    size_ += piece.size();
  }

  void close() { file_.close(); }

 private:
  void cut_to(uint64_t size) {
    if (ftruncate(file_.number(), static_cast<off_t>(size)) != 0) fail_system("cannot write", file_.name());
    size_ = size;
  }

  Descriptor file_;
  const RemoteFile& remote_;
  uint64_t size_;
};

}  // namespace

Client::Client(std::string repo, HubSettings settings)
    : repo_(std::move(repo)),
      settings_(std::move(settings)),
      http_(settings_),
      origin_(http_.origin(settings_.endpoint)) {
  if (origin_.empty()) fail("HF_ENDPOINT must be an address such as https://huggingface.co");
  if (!std::ranges::all_of(settings_.token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    fail("the Hugging Face token holds a space or another stray character. Set HF_TOKEN to the token alone.");
  }
}

RemoteFile Client::look_up(const std::string& revision, const std::string& file) {
  const Reply reply = head(url_of(revision, file));
  RemoteFile remote{.name = file, .commit = is_commit(revision) ? revision : ""};
  if (remote.commit.empty() && is_commit(reply.header("x-repo-commit"))) {
    remote.commit = reply.header("x-repo-commit");
  }

  const std::string_view code = reply.header("x-error-code");
  if (code == "EntryNotFound") return remote;
  if (reply.status == 404 && code.empty() && knows_revision(revision)) {
    remote.is_certain = false;
    return remote;
  }
  if (!reply.failure.empty() || (!reply.succeeded() && reply.redirect.empty()))
    explain(reply, revision, file);

  remote.exists = knows_revision_ = true;
  remote.etag = etag_of(reply);
  remote.size = leading_number(reply.header("x-linked-size"));
  if (!remote.size && reply.succeeded()) remote.size = leading_number(reply.header("content-length"));
  if (remote.commit.empty() || !is_plain_name(remote.etag)) {
    fail(
        "{} does not answer like the Hugging Face Hub: {} came without a usable commit and ETag.\nCheck "
        "HF_ENDPOINT and any proxy.",
        origin_, file);
  }
  return remote;
}

std::optional<Listing> Client::list(const std::string& commit) {
  std::string body;
  const std::string url =
      fmt::format("{}/api/models/{}/tree/{}?recursive=true", settings_.endpoint, repo_, commit);
  const Reply reply = follow({url, {}, settings_.lookup_timeout, [&](const Reply&, std::string_view piece) {
                                if (body.size() < max_listing_bytes) body += piece;
                              }});
  // A repository of more than a page of files is asked about one file at a time.
  const bool has_more = reply.header("link").find("next") != std::string_view::npos;
  return reply.succeeded() && !has_more ? Listing::from_reply(body) : std::nullopt;
}

void Client::download(const RemoteFile& file, const std::filesystem::path& partial,
                      const Progress& progress) {
  PartialFile out(partial, file);
  uint64_t furthest = out.size();
  for (unsigned failures = 0; out.size() != file.size; ++failures) {
    // Each try starts from the Hub again, because the address that it redirects to soon expires.
    Request request{url_of(file.commit, file.name), {}, settings_.download_timeout};
    if (out.size() > 0) request.headers.push_back(fmt::format("Range: bytes={}-", out.size()));
    bool started = false;
    request.receive = [&](const Reply& reply, std::string_view piece) {
      if (!std::exchange(started, true)) out.start(reply);
      out.append(piece);
      if (out.size() < file.size) progress(file.name, out.size(), *file.size);
    };
    Reply reply = follow(request);
    if (out.size() == file.size) break;
    if (reply.succeeded() && reply.failure.empty()) {
      if (!file.size) break;
      reply.failure =
          fmt::format("only {} of {} bytes came", with_commas(out.size()), with_commas(*file.size));
    }
    if (out.size() > furthest) failures = 0;
    furthest = std::max(furthest, out.size());
    if (!wait_to_retry(reply, failures)) explain(reply, file.commit, file.name);
  }
  out.close();
  if (out.size() > 0) progress(file.name, out.size(), out.size());
}

std::string Client::url_of(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repo_, percent_encoded(revision, false),
                     percent_encoded(file, true));
}

Reply Client::head(const std::string& url) {
  for (unsigned failures = 0;; ++failures) {
    Reply reply = follow({url, {}, settings_.lookup_timeout});
    if (!wait_to_retry(reply, failures)) return reply;
  }
}

// A bare 404 does not say whether the file or the whole repository is missing.
bool Client::knows_revision(const std::string& revision) {
  const std::string facts = fmt::format("{}/api/models/{}/revision/{}", settings_.endpoint, repo_,
                                        percent_encoded(revision, false));
  knows_revision_ =
      knows_revision_ || head(facts).succeeded() || head(url_of(revision, "config.json")).succeeded();
  return knows_revision_;
}

Reply Client::follow(Request request) {
  if (unreachable_) return *unreachable_;
  for (unsigned redirects = 0; redirects <= max_redirects; ++redirects) {
    Request hop = request;
    const std::string origin = http_.origin(hop.url);
    if (origin == origin_ && !settings_.token.empty()) {
      hop.headers.push_back("Authorization: Bearer " + settings_.token);
    }
    Reply reply = http_.send(hop);
    reached_ = reached_ || reply.connected;
    if (!reached_) unreachable_ = reply;
    if (reply.redirect.empty()) return reply;

    const std::string next = http_.origin(reply.redirect);
    if (next.empty() || (origin.starts_with("https:") && !next.starts_with("https:"))) {
      fail("{} redirects {} to an address that is not HTTPS. Check HF_ENDPOINT and any proxy.", origin,
           repo_);
    }
    // The redirect to a large file's store says all that a look-up wants to know; the store's own ETag is
    // not the file's hash.
    const bool describes_file =
        !reply.header("x-linked-etag").empty() || (next != origin && !reply.header("x-repo-commit").empty());
    if (!request.receive && describes_file) return reply;
    request.url = reply.redirect;
  }
  fail("{} redirects {} more than {} times. Check HF_ENDPOINT and any proxy.", origin_, repo_, max_redirects);
}

// False, at once, if the reply is final. A machine that has never reached the server is not made to wait.
bool Client::wait_to_retry(const Reply& reply, unsigned failures) {
  const bool temporary = reply.failure.empty() ? is_temporary(reply) : reached_;
  if (!temporary || failures >= max_retries) return false;
  const uint64_t pause =
      std::min(pause_asked_for(reply).value_or(1U << std::min(failures, 3U)), max_pause_seconds);
  spdlog::warn("{}: {}; trying again in {} s", repo_, cause_of(reply), pause);
  settings_.wait_to_retry(std::chrono::seconds(pause));
  return true;
}

std::string Client::cause_of(const Reply& reply) const {
  std::string cause = reply.failure;
  if (cause.empty()) {
    const std::string_view message = reply.header("x-error-message");
    cause = fmt::format("HTTP {}{}{}", reply.status, message.empty() ? "" : ": ", message);
  }
  const bool quotes_token = !settings_.token.empty() && cause.find(settings_.token) != std::string::npos;
  return quotes_token ? fmt::format("HTTP {}", reply.status) : printable(cause.substr(0, 200));
}

std::string Client::token_advice() const {
  if (settings_.token.empty()) return "set HF_TOKEN or run `hf auth login`";
  return settings_.token_is_saved ? "run `hf auth login` again, since your saved login may have expired"
                                  : "check that HF_TOKEN is valid and may read it";
}

void Client::explain(const Reply& reply, const std::string& revision, const std::string& file) const {
  const std::string_view code = reply.header("x-error-code");
  const std::string cause = cause_of(reply);
  if (!reached_) {
    fail("cannot reach {} for {} of {}: {}\nCheck the network, or give the model as a local folder or file.",
         origin_, file, repo_, cause);
  }
  if (code == "GatedRepo") {
    fail("{} is gated. Ask for access at {}/{}.\nOnce you have it, {}.", repo_, origin_, repo_,
         token_advice());
  }
  if (code == "RevisionNotFound") {
    fail("{} has no branch, tag or commit '{}'. Check the part after '@'.", repo_, revision);
  }
  const std::string message = lower_case(reply.header("x-error-message"));
  const auto says = [&](std::string_view word) { return message.find(word) != std::string::npos; };
  if (reply.status == 401 && !settings_.token.empty() &&
      (says("credentials") || says("token") || says("expired"))) {
    fail("{} does not accept your Hugging Face token ({}).\n{}", origin_, cause,
         settings_.token_is_saved ? "Your saved login has expired or was revoked: run `hf auth login` again."
                                  : "Set HF_TOKEN to a valid one, or unset it.");
  }
  if (says("is disabled")) fail("{} has been disabled at {}. Choose another model.", repo_, origin_);
  if (code == "RepoNotFound" || reply.status == 401 || reply.status == 404) {
    fail("{} was not found at {} (asking for {}).\nCheck its spelling; for a private model, {}.", repo_,
         origin_, file, token_advice());
  }
  if (reply.status == 403) {
    fail("{} refuses access to {} of {} ({}).\nCheck the name; for a private model, {}.", origin_, file,
         repo_, cause, token_advice());
  }
  fail("cannot download {} of {}: {}\nRun the command again later: it goes on where it stopped.", file, repo_,
       cause);
}

}  // namespace attn_run::hub
