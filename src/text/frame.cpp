#include "frame.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "attn_run/base/error.h"
#include "attn_run/base/json_object.h"
#include "table_builder.h"

namespace attn_run::text {
namespace {

constexpr size_t max_frame_ids = 1024;

TokenId id_in(const Json& value) {
  if (!value.is_number_unsigned() || value >= no_token)
    fail("found {}; expected a token's id", excerpt(value));
  return value.get<TokenId>();
}

uint8_t type_in(const JsonObject& item, std::string_view key) {
  const auto type = item.get<size_t>(key, 0);
  if (type > UINT8_MAX) item.refuse(key, "0 to 255");
  return static_cast<uint8_t>(type);
}

void check_size(const Frame& frame) {
  if (frame.size() > max_frame_ids + 1)
    fail("the post_processor adds more tokens than the limit of {}", max_frame_ids);
}

void check_texts(const Frame& frame, size_t texts) {
  const size_t found = std::ranges::count(frame, true, &FrameItem::is_text);
  if (found != texts) {
    fail("the post_processor's template holds {} {} times; expected {}", texts == 1 ? "the text" : "a text",
         found, texts == 1 ? "once" : "twice");
  }
  for (TokenId text = 0; text < texts; ++text) {
    if (std::ranges::none_of(frame, [&](FrameItem item) { return item.is_text && item.id == text; }))
      fail("the post_processor's template lacks the text {}", text == 0 ? 'A' : 'B');
  }
}

// A template without a table of `special_tokens` names them as the vocabulary does.
Frame template_frame(const JsonObject& rule, size_t texts, TableBuilder& vocabulary) {
  Frame frame;
  for (const Json& json : rule.need_list(texts == 1 ? "single" : "pair")) {
    const bool is_text = json.contains("Sequence");
    const JsonObject item = JsonObject(json).need_child(is_text ? "Sequence" : "SpecialToken");
    const uint8_t type = type_in(item, "type_id");
    const auto name = item.need<std::string>("id");
    if (is_text) {
      frame.push_back({true, texts == 2 && name == "B" ? 1U : 0U, type});
    } else if (const auto special = rule.child("special_tokens")) {
      for (const Json& id : special->need_child(name).need_list("ids"))
        frame.push_back({false, id_in(id), type});
    } else {
      frame.push_back({false, vocabulary.find(name), type});
      if (frame.back().id == no_token) fail("the vocabulary lacks {}, which every text needs", excerpt(name));
    }
    check_size(frame);
  }
  check_texts(frame, texts);
  return frame;
}

// [CLS] A [SEP] B [SEP]. RoBERTa doubles the separator between the two, and has one type.
Frame bert_frame(const JsonObject& rule, size_t texts, bool is_roberta) {
  const auto token = [&](std::string_view key, uint8_t type) {
    const std::span<const Json> named = rule.need_list(key);
    if (named.size() != 2) rule.refuse(key, "a token and its id");
    return FrameItem{false, id_in(named[1]), type};
  };
  Frame frame{token("cls", 0), {true, 0, 0}, token("sep", 0)};
  if (texts == 1) return frame;
  const uint8_t type = is_roberta ? 0 : 1;
  if (is_roberta) frame.push_back(token("sep", 0));
  frame.push_back({true, 1, type});
  frame.push_back(token("sep", type));
  return frame;
}

// Nothing, if the rule adds no tokens.
std::optional<Frame> frame_of(const Json& json, size_t texts, TableBuilder& vocabulary) {
  const JsonObject rule(json, "post_processor.");
  const auto type = rule.need<std::string>("type");
  if (type == "ByteLevel") return std::nullopt;  // It changes only offsets.
  if (type == "TemplateProcessing") return template_frame(rule, texts, vocabulary);
  if (type == "BertProcessing" || type == "RobertaProcessing")
    return bert_frame(rule, texts, type == "RobertaProcessing");
  if (type != "Sequence")
    rule.refuse("type", "TemplateProcessing, BertProcessing, RobertaProcessing, ByteLevel, Sequence");

  std::optional<Frame> whole;
  for (const Json& inner : rule.need_list("processors")) {
    std::optional<Frame> outer = frame_of(inner, texts, vocabulary);
    if (!outer) continue;
    if (whole && texts == 2) rule.refuse("processors", "only one that adds tokens to a pair");
    if (whole) {
      const auto place = outer->erase(std::ranges::find(*outer, true, &FrameItem::is_text));
      outer->insert(place, whole->begin(), whole->end());
      check_size(*outer);
    }
    whole = std::move(outer);
  }
  return whole;
}

}  // namespace

Frames plain_frames(std::span<const TokenId> prefix, std::span<const TokenId> suffix) {
  Frames frames;
  for (const uint8_t text : {0, 1}) {
    frames.single = frames.pair;
    for (const TokenId id : prefix) frames.pair.push_back({false, id, text});
    frames.pair.push_back({true, text, text});
    for (const TokenId id : suffix) frames.pair.push_back({false, id, text});
  }
  return frames;
}

Frame read_frame(const Json* post_processor, size_t texts, TableBuilder& vocabulary) {
  if (post_processor != nullptr) {
    if (auto frame = frame_of(*post_processor, texts, vocabulary)) return std::move(*frame);
  }
  return texts == 1 ? plain_frames({}, {}).single : plain_frames({}, {}).pair;
}

Json frame_to_json(const Frame& frame) {
  Json items = Json::array();
  for (const FrameItem& item : frame)
    items.push_back({{item.is_text ? "text" : "token", item.id}, {"type", item.type}});
  return items;
}

Frame frame_from_json(std::span<const Json> items, size_t texts) {
  Frame frame;
  for (const Json& json : items) {
    const JsonObject item(json);
    const bool is_text = item.mentions("text");
    frame.push_back({is_text, id_in(item.need<size_t>(is_text ? "text" : "token")), type_in(item, "type")});
  }
  check_texts(frame, texts);
  return frame;
}

}  // namespace attn_run::text
