#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "attn_run/base/json.h"
#include "attn_run/base/matrix.h"
#include "attn_run/base/tensor.h"
#include "attn_run/base/token.h"

namespace attn_run {

class JsonObject;

struct EncodeOptions {
  // Add the tokens, such as BOS, that the tokenizer puts around a raw text.
  bool add_special = true;
  // Byte ranges of the text, in order, in which no special token is recognised: there it stays text.
  std::span<const Range> literal = {};
};

// A text, or a pair of texts, with the special tokens that the model expects around them.
struct EncodedInput {
  std::vector<TokenId> ids;
  std::vector<uint8_t> types;  // one for each id: the token type, which tells BERT a pair's second text
  size_t truncated = 0;        // tokens that were cut
};

// A run of tokens as a reader sees it.
struct Transcript {
  std::string text;                 // valid UTF-8, special tokens included
  std::vector<std::string> tokens;  // each token's text, with a stray byte shown as <0xE2>
  std::vector<Range> offsets;       // each token's bytes; they tile `text`, and may split a character
};

// The tokenizer.ggml.* keys of a GGUF file. The strings need to live only during from_gguf.
struct GgufVocabulary {
  enum class Type : int32_t { normal = 1, unknown, control, user_defined, unused, byte };

  std::string model;  // "gpt2" or "llama"
  std::string pre;    // for "gpt2"; empty in old files
  std::vector<std::string_view> tokens;
  std::vector<Type> types;               // one per token, or none if all are normal
  std::vector<float> scores;             // for "llama": one per token
  std::vector<std::string_view> merges;  // for "gpt2": "left right"
  std::optional<TokenId> bos;
  std::optional<TokenId> eos;
  // A key that the file lacks stays empty, and takes the default of `model` and `pre`.
  std::optional<bool> add_bos;
  std::optional<bool> add_eos;
  std::optional<bool> add_space_prefix;
  // No key says so, but Phi's turn markers take up the white space that follows them.
  bool markers_strip = false;
};

// A token that is cut out of a text before it is split into words, with the flags that `tokenizers` gives
// one.
struct AddedToken {
  std::string content;
  std::optional<size_t> id = std::nullopt;  // that its file gives it
  bool special = false;
  bool normalized = false;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;

  // `special` is for an entry that does not say.
  static AddedToken from_json(const JsonObject& entry, bool special = false);
};

// What the files beside a tokenizer.json change in it.
struct TokenizerChanges {
  std::vector<AddedToken> replacing;     // these bring their own flags. A new one takes the next id.
  std::vector<AddedToken> if_absent;     // after those, unless an added token has their content or id
  std::vector<std::string> special;      // added tokens that are special, whatever their flags say
  std::optional<bool> add_prefix_space;  // for a ByteLevel pre-tokenizer
  std::string mask_token = {};           // if empty, [MASK] or <mask>
  bool cleans_up_spaces = false;         // transformers' clean_up_tokenization_spaces, which BPE ignores
  // The model reads pairs or masks. Else a BPE tokenizer does not keep what only those need.
  bool reads_pairs = false;
  bool has_types = true;  // Else every token's type is 0, whichever text of a pair it is from.
  // Edits the file's JSON, in which the vocabulary and the merges are empty.
  std::function<void(Json&)> rewrite = {};
};

// Text to ids and back. It is immutable, cheap to copy, and safe to use from several threads.
class Tokenizer {
 public:
  // From a tokenizer.json. A rule that we do not implement is an Error that names it.
  static Tokenizer from_json(const std::filesystem::path& path, const TokenizerChanges& changes = {});

  // From vocab.json and merges.txt (BPE), or vocab.txt (WordPiece). These hold no rules: `dialect` names
  // BPE's as GGUF's tokenizer.ggml.pre does, and `changes` gives WordPiece's.
  static Tokenizer from_merges(const std::filesystem::path& vocabulary, const std::filesystem::path& merges,
                               std::string_view dialect, const TokenizerChanges& changes);
  static Tokenizer from_word_pieces(const std::filesystem::path& vocabulary, const TokenizerChanges& changes);

  static Tokenizer from_gguf(const GgufVocabulary& vocabulary);

  // From what tables() gave, used in place: `tables` is 64-byte aligned and lives as long as `owner`.
  static Tokenizer from_tables(Bytes tables, std::shared_ptr<const void> owner);

  // The whole tokenizer as one flat block, the same bytes on every machine.
  Bytes tables() const;

  // `input` is valid UTF-8.
  std::vector<TokenId> encode(std::string_view input, const EncodeOptions& options = {}) const;

  // The same for text that follows other text, so without the space that some tokenizers put first. A special
  // token in it stays text, unless they are allowed.
  std::vector<TokenId> encode_continuation(std::string_view text, bool allow_special = false) const;

  // All that an encoder or a classifier reads, in at most `max_tokens`. Texts lose their ends, the longer
  // one first, as with transformers' `truncation=True`. An Error if the special tokens leave them no room.
  EncodedInput encode_input(std::string_view text, std::optional<std::string_view> pair = std::nullopt,
                            size_t max_tokens = SIZE_MAX) const;

  // Valid UTF-8, special tokens included. Unknown ids are skipped.
  std::string decode(std::span<const TokenId> ids) const;

  // The same text, but with no spaces cleaned up, and with each token's place in it.
  Transcript transcribe(std::span<const TokenId> ids) const;

  // What `add_special` puts before a text (BOS, or nothing) and after it.
  std::span<const TokenId> prefix() const;
  std::span<const TokenId> suffix() const;

  // What stands for a hidden word, such as [MASK].
  std::optional<TokenId> mask_token() const;

  // One more than the highest id.
  size_t size() const;

  // The bytes that a token stands for inside a text; they may be part of a character. Empty if unknown.
  std::string_view bytes(TokenId id) const;

  bool is_special(TokenId id) const;

  // The id of a token as tokenizer.json spells it, such as "<|im_end|>".
  std::optional<TokenId> find(std::string_view token) const;

  // The reverse of find. Empty if unknown.
  std::string_view spelling(TokenId id) const;

 private:
  friend class StreamDecoder;
  struct State;

  explicit Tokenizer(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  static Tokenizer from_block(std::vector<std::byte> block);

  std::shared_ptr<const State> state_;
};

// Decodes a continuation token by token. The pieces are valid UTF-8, and hold no special tokens.
class StreamDecoder {
 public:
  // `continues_text` says that the tokens follow other text, so a leading space is kept.
  StreamDecoder(const Tokenizer& tokenizer, bool continues_text);

  // The text that `id` completes.
  std::string push(TokenId id);

  // What is left at the end: U+FFFD for an unfinished character.
  std::string finish();

 private:
  std::string take_text(bool at_end);

  Tokenizer tokenizer_;
  bool at_start_;
  std::string pending_;  // the first bytes of a character
  std::string held_;     // text from a space on, which the next tokens may clean up
};

}  // namespace attn_run
