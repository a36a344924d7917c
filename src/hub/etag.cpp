#include "etag.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <spdlog/fmt/ranges.h>

#include <memory>
#include <vector>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/shared_library.h"
#include "text.h"

namespace attn_run::hub {
namespace {

// Linked, libcrypto would add 1 ms to the 2.5 ms that any command takes to start.
struct Crypto {
  SharedLibrary library{ATTN_RUN_CRYPTO_SONAME, "downloading"};
  decltype(&EVP_MD_CTX_new) create = library.find("EVP_MD_CTX_new");
  decltype(&EVP_MD_CTX_free) destroy = library.find("EVP_MD_CTX_free");
  decltype(&EVP_sha1) sha1 = library.find("EVP_sha1");
  decltype(&EVP_sha256) sha256 = library.find("EVP_sha256");
  decltype(&EVP_DigestInit) start = library.find("EVP_DigestInit");
  decltype(&EVP_DigestUpdate) add = library.find("EVP_DigestUpdate");
  decltype(&EVP_DigestFinal) finish = library.find("EVP_DigestFinal");
};

}  // namespace

bool matches_etag(const std::filesystem::path& path, std::string_view etag) {
  const bool from_git = is_hex(etag, 40);
  if (!from_git && !is_hex(etag, 64)) return true;

  const Crypto crypto;
  const auto check = [&](int status) {
    if (status != 1) fail("libcrypto cannot hash {}", path.string());
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(crypto.destroy)> hash(crypto.create(), crypto.destroy);
  check(hash && crypto.start(hash.get(), from_git ? crypto.sha1() : crypto.sha256()));
  Descriptor file(path, O_RDONLY);
  if (from_git) {
    const std::string prefix = fmt::format("blob {}", std::filesystem::file_size(path));
    check(crypto.add(hash.get(), prefix.c_str(), prefix.size() + 1));  // with its final zero
  }
  std::vector<char> buffer(1 << 18);
  while (const size_t count = file.read(buffer)) check(crypto.add(hash.get(), buffer.data(), count));
  std::vector<unsigned char> digest(etag.size() / 2);
  check(crypto.finish(hash.get(), digest.data(), nullptr));
  return fmt::format("{:02x}", fmt::join(digest, "")) == etag;
}

}  // namespace attn_run::hub
