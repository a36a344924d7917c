#include "attn_run/inspect/attention_kind.h"

#include <algorithm>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run {

AttentionKind parse_attention_kind(std::string_view name) {
  const auto found = std::ranges::find(attention_kind_names, name);
  if (found == attention_kind_names.end())
    fail_usage("expected encoder, decoder or cross, but found '{}'", printable(name));
  return static_cast<AttentionKind>(found - attention_kind_names.begin());
}

AttentionKind choose_kind(const Config& config, std::optional<AttentionKind> wanted) {
  if (config.is_encoder_decoder()) return wanted.value_or(AttentionKind::cross);
  const AttentionKind only = config.has(Stack::encoder) ? AttentionKind::encoder : AttentionKind::decoder;
  if (wanted.value_or(only) == only) return only;
  fail_usage("`stack` is {}, but this model has only {}. Leave it out.", name_of(*wanted),
             only == AttentionKind::encoder ? "an encoder" : "a decoder");
}

}  // namespace attn_run
