// Linking libcrypto would add 0.9 ms to every start, so it is loaded on demand.
#include "attn_run/base/base64.h"

#include <openssl/evp.h>

#include "attn_run/base/matrix.h"
#include "attn_run/base/shared_library.h"

namespace attn_run {

std::string to_base64(Bytes bytes) {
  static decltype(EVP_EncodeBlock)* const encode =
      SharedLibrary(ATTN_RUN_CRYPTO_SONAME, "writing base64").find("EVP_EncodeBlock");
  std::string text(4 * divide_up(bytes.size(), 3),
                   '\0');  // the encoder also rewrites the string's final zero
  encode(reinterpret_cast<uint8_t*>(text.data()), reinterpret_cast<const uint8_t*>(bytes.data()),
         static_cast<int>(bytes.size()));
  return text;
}

std::string from_base64(std::string_view text) {
  static decltype(EVP_DecodeBlock)* const decode =
      SharedLibrary(ATTN_RUN_CRYPTO_SONAME, "reading base64").find("EVP_DecodeBlock");
  std::string bytes(text.size(), '\0');
  const int size = decode(reinterpret_cast<uint8_t*>(bytes.data()),
                          reinterpret_cast<const uint8_t*>(text.data()), static_cast<int>(text.size()));
  bytes.resize(size > 0 ? static_cast<size_t>(size) : 0);
  return bytes;
}

}  // namespace attn_run
