// A post-processor puts special tokens around a text or a pair of texts. Here that is a frame.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "attn_run/base/json.h"
#include "attn_run/base/token.h"

namespace attn_run::text {

class TableBuilder;

struct FrameItem {
  bool is_text = false;
  TokenId id = 0;  // a token's, or 0 for the first text and 1 for the second
  uint8_t type = 0;
};

using Frame = std::vector<FrameItem>;

struct Frames {
  Frame single;
  Frame pair;
};

// The frames of a tokenizer that stores none: each text between `prefix` and `suffix`.
Frames plain_frames(std::span<const TokenId> prefix, std::span<const TokenId> suffix);

// From the `post_processor` of a tokenizer.json, which may be null. The frame for `texts` texts: 1 or 2.
Frame read_frame(const Json* post_processor, size_t texts, TableBuilder& vocabulary);

// In the stored rules, a frame is a list of {"token": id, "type": 0} and {"text": 0, "type": 0}.
Json frame_to_json(const Frame& frame);
Frame frame_from_json(std::span<const Json> items, size_t texts);

}  // namespace attn_run::text
