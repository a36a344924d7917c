#include "words.h"

#include <algorithm>
#include <bit>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"

namespace attn_run::text {
namespace {

constexpr size_t max_seen_words = size_t{1} << 15;

bool may_use(const WordContext& context, TokenId id) {
  return id < context.tables.size() && !(context.avoids_special && context.tables.flags(id).special);
}

void add_unknown(const WordContext& context, std::string_view text) {
  const TokenId unknown = context.tables.options().unknown;
  if (unknown == no_token)
    fail("the vocabulary cannot spell \"{}\", and has no unknown token", printable(text.substr(0, 60)));
  context.ids.push_back(unknown);
}

}  // namespace

WordPieceEncoder::WordPieceEncoder(const WordContext& context, const WordModel& model)
    : context_(context), max_characters_(model.max_word_characters) {
  for (const char byte : model.inner_prefix) inner_root_ = context.tables.pieces().child(inner_root_, byte);
}

void WordPieceEncoder::encode(std::string_view word) {
  if (word.size() > max_characters_ &&
      word.size() - std::ranges::count_if(word, is_continuation) > max_characters_) {
    return add_unknown(context_, word);
  }
  const size_t first_id = context_.ids.size();
  uint32_t root = PieceTrie::root;
  for (std::string_view rest = word; !rest.empty(); root = inner_root_) {
    TokenId longest = no_token;
    size_t longest_size = 0;
    context_.tables.pieces().for_each_prefix(root, rest, [&](TokenId id, size_t size) {
      if (!may_use(context_, id)) return;
      longest = id;
      longest_size = size;
    });
    if (longest == no_token) {
      context_.ids.resize(first_id);
      return add_unknown(context_, word);
    }
    context_.ids.push_back(longest);
    rest.remove_prefix(longest_size);
  }
}

void UnigramEncoder::find_paths(std::string_view word) {
  const std::span<const double> scores = context_.tables.scores();
  paths_.assign(word.size() + 1, {});
  for (size_t at = 0; at < word.size();) {
    // Of equal scores the first stays, which has the longer last piece.
    const auto offer = [&](TokenId id, size_t size, double score) {
      Path& path = paths_[at + size];
      score += paths_[at].score;
      if (path.size == 0 || score > path.score) path = {score, static_cast<uint32_t>(size), id};
    };
    const size_t character = first_character(word.substr(at)).size;
    bool is_known = false;
    context_.tables.pieces().for_each_prefix(PieceTrie::root, word.substr(at), [&](TokenId id, size_t size) {
      if (!may_use(context_, id)) return;
      offer(id, size, scores[id]);
      is_known |= size == character;
    });
    if (!is_known) offer(context_.tables.options().unknown, character, scores.back());
    at += character;
  }
}

void UnigramEncoder::encode(std::string_view word) {
  find_paths(word);
  const TokenId unknown = context_.tables.options().unknown;
  std::vector<TokenId>& ids = context_.ids;
  const auto first_id = std::ssize(ids);
  for (size_t end = word.size(); end > 0;) {
    size_t begin = end - paths_[end].size;
    if (paths_[end].token != unknown) {
      ids.push_back(paths_[end].token);
    } else {
      while (begin > 0 && paths_[begin].token == unknown) begin -= paths_[begin].size;
      add_unknown_in_reverse(word.substr(begin, end - begin));
    }
    end = begin;
  }
  std::reverse(ids.begin() + first_id, ids.end());
}

// A run of unknown characters is its bytes, if the model has those, or else one token.
void UnigramEncoder::add_unknown_in_reverse(std::string_view text) {
  const Tables& tables = context_.tables;
  if (!context_.alphabet.has_bytes(text) || text == tables.spelling(tables.options().unknown))
    return add_unknown(context_, text);
  for (auto byte = text.rbegin(); byte != text.rend(); ++byte)
    context_.ids.push_back(context_.alphabet.bytes[static_cast<uint8_t>(*byte)]);
}

WordEncoder::WordEncoder(const WordContext& context, const WordModel& model, size_t text_size)
    : ids_(context.ids),
      encoder_(std::in_place_type<BpeEncoder>, context),
      seen_(std::min(std::bit_ceil(text_size / 8), max_seen_words)) {
  if (model.kind == WordModel::Kind::word_piece) encoder_.emplace<WordPieceEncoder>(context, model);
  if (model.kind == WordModel::Kind::unigram) encoder_.emplace<UnigramEncoder>(context);
}

void WordEncoder::encode(std::string_view word) {
  if (word.size() > sizeof(SeenWord::text)) return encode_unseen(word);
  SeenWord& seen = seen_[hash_text(word) & (seen_.size() - 1)];
  if (word == std::string_view(seen.text.data(), seen.size)) {
    for (size_t i = 0; i < seen.id_count; ++i) ids_.push_back(ids_[seen.first_id + i]);
    return;
  }
  seen.first_id = ids_.size();
  encode_unseen(word);
  seen.id_count = static_cast<uint8_t>(ids_.size() - seen.first_id);
  seen.size = static_cast<uint8_t>(word.copy(seen.text.data(), word.size()));
}

void WordEncoder::encode_unseen(std::string_view word) {
  std::visit([&](auto& encoder) { encoder.encode(word); }, encoder_);
}

}  // namespace attn_run::text
