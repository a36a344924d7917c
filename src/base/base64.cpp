#include "attn_run/base/base64.h"

#include <openssl/evp.h>

#include "attn_run/base/matrix.h"
#include "attn_run/base/shared_library.h"

namespace attn_run {

// Linking libcrypto would add 0.9 ms to every start.
std::string to_base64(Bytes bytes) {
  static decltype(EVP_EncodeBlock)* const encode =
      SharedLibrary(ATTN_RUN_CRYPTO_SONAME, "writing base64").find("EVP_EncodeBlock");
  std::string text(4 * divide_up(bytes.size(), 3),
                   '\0');  // the encoder also rewrites the string's final zero
  encode(reinterpret_cast<uint8_t*>(text.data()), reinterpret_cast<const uint8_t*>(bytes.data()),
         static_cast<int>(bytes.size()));
  return text;
}

}  // namespace attn_run
