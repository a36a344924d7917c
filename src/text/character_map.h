#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace attn_run::text {

// SentencePiece's normalizer, which tokenizer.json calls Precompiled: a table of what replaces what.
class CharacterMap {
 public:
  // `table` is used in place. It may come from anywhere, so every read of it is checked.
  explicit CharacterMap(std::string_view table);

  std::string apply(std::string_view text) const;

 private:
  uint32_t unit(size_t index) const;
  std::optional<std::string_view> find(std::string_view text) const;

  std::string_view units_;
  std::string_view replacements_;
  std::array<bool, 256> is_plain_{};  // an ASCII character that stays as it is
};

}  // namespace attn_run::text
