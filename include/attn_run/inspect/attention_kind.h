#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "attn_run/model/config.h"

namespace attn_run {

// Users call it the `stack`. An encoder-decoder has all three, and any other model one.
enum class AttentionKind { encoder, decoder, cross };

inline constexpr std::array<std::string_view, 3> attention_kind_names{"encoder", "decoder", "cross"};

inline std::string_view name_of(AttentionKind kind) {
  return attention_kind_names[static_cast<size_t>(kind)];
}

// From one of those names; any other is a usage error.
AttentionKind parse_attention_kind(std::string_view name);

// By default cross-attention, or else the model's only kind. A usage error if the model lacks `wanted`.
AttentionKind choose_kind(const Config& config, std::optional<AttentionKind> wanted = {});

// The layers that have it, numbered through the whole model. Users count from the first of them.
inline Range layers_of(const Config& config, AttentionKind kind) {
  return config.layers_of(kind == AttentionKind::encoder ? Stack::encoder : Stack::decoder);
}

}  // namespace attn_run
