// Bytes from a file or pipe, to lines, to the parser of their format.
#include "attn_run/formats/rows.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "rows_decoder.h"
#include "rows_file.h"
#include "rows_parser.h"

namespace attn_run {

namespace {

constexpr std::string_view encoding_advice =
    "Name its encoding, such as `encoding` windows-1252 for Excel's plain CSV, or save it as UTF-8.";

}  // namespace

void check_row_utf8(std::string_view bytes) {
  const size_t at = valid_utf8_prefix(bytes);
  if (at == bytes.size()) return;
  fail("the text is not UTF-8: byte {} is 0x{:02X}. {}", with_commas(at + 1), static_cast<uint8_t>(bytes[at]),
       spell(encoding_advice));
}

void RowText::append(std::string_view bytes) {
  // The cuts fall at fixed offsets, so the hash does not depend on how the bytes arrived.
  while (text_.size() + bytes.size() > max_row_bytes) {
    const size_t room = max_row_bytes - text_.size();
    text_ += bytes.substr(0, room);
    bytes.remove_prefix(room);
    dropped_hash_ = hash();
    too_long_ = true;
    text_.clear();
  }
  text_ += bytes;
}

void RowText::clear() {
  text_.clear();
  too_long_ = false;
  dropped_hash_ = 0;
}

uint64_t RowText::hash() const { return hash_text(text_, dropped_hash_); }

void RowParser::end_row(const std::function<Json(std::string_view)>& parse) {
  InputRow& row = rows.emplace_back();
  row.line = first_line_;
  try {
    if (row_.too_long()) fail("the row is larger than the limit of {} MiB", max_row_bytes >> 20);
    if (!is_proofread) check_row_utf8(row_.text());
    row.fields = parse(row_.text());
  } catch (const Error& error) {
    row.error = error.what();
    row.hash = row_.hash();
  }
  row_.clear();
}

namespace {

class TextParser final : public RowParser {
 public:
  explicit TextParser(std::string field) : field_(std::move(field)) {}

  void take(std::string_view piece, uint64_t line) override {
    if (piece != "\n") return append(piece, line);
    if (!row_.too_long() && row_.text().find_first_not_of(blank_characters) == std::string_view::npos) {
      return row_.clear();
    }
    end_row([&](std::string_view text) {
      Json fields;
      fields[field_] = text;
      return fields;
    });
  }

  void finish() override {}

 private:
  std::string field_;
};

std::string lower_extension(const std::filesystem::path& path) {
  return lower_case(path.extension().string());
}

bool is_packed(const std::filesystem::path& path) { return lower_extension(path) == ".gz"; }

RowFormat format_by_extension(const std::filesystem::path& path) {
  const std::string extension = lower_extension(is_packed(path) ? path.stem() : path);
  if (extension == ".csv" || extension == ".tsv" || extension == ".tab") return RowFormat::csv;
  if (extension == ".txt") return RowFormat::text;
  return extension == ".json" ? RowFormat::json : RowFormat::jsonl;
}

std::unique_ptr<RowParser> make_parser(RowFormat format, RowOptions options) {
  if (format == RowFormat::csv) return make_table_parser(std::move(options));
  if (format == RowFormat::text) return std::make_unique<TextParser>(std::move(options.text_field));
  return make_json_parser(format);
}

constexpr size_t signature_bytes = 6;

void refuse_other_formats(std::string_view start) {
  if (start.starts_with("PK\x03\x04") || start.starts_with("\xD0\xCF\x11\xE0")) {
    fail("this is a workbook (.xlsx, .xls, .ods) or a zip archive, not text. Save the sheet as CSV UTF-8.");
  }
  if (start.starts_with("\x1F\x8B"))
    fail("this is gzip data, not text. End its name in .gz, or pipe it through zcat.");
  if (start.starts_with("\x28\xB5\x2F\xFD") ||
      start.starts_with("\xFD"
                        "7zXZ") ||
      start.starts_with("BZh91"))
    fail("this is compressed data (zstd, xz or bzip2), not text. Unpack it first.");
  if (start.starts_with("ARROW1") || start.starts_with("\xFF\xFF\xFF\xFF"))
    fail("this is Arrow, not text. Export it as JSON Lines or CSV.");
  if (start.starts_with("PAR1\x15")) fail("this is Parquet, not text. Export it as JSON Lines or CSV.");
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
      start.substr(0, signature_bytes).find('\0') != std::string_view::npos) {
    fail("the text is UTF-16, not UTF-8. Give `encoding` utf-16, or save it as UTF-8.");
  }
}

// Reads a whole file once, so that what spoils its text shows before any row is answered.
void proofread(TextDecoder& decoder, const std::string& name, bool must_be_utf8) {
  constexpr size_t longest_character = 4;
  uint64_t line = 1;
  std::string text;  // a block, after what was left of the last
  for (bool first = true; !decoder.ended(); first = false) {
    text += decoder.read();
    if (first) in_context(name, [&] { refuse_other_formats(text); });
    const size_t valid = must_be_utf8 ? valid_utf8_prefix(text) : text.size();
    for (size_t at = text.find('\n'); at < valid; at = text.find('\n', at + 1)) ++line;
    text.erase(0, valid);
    if (text.size() >= (decoder.ended() ? 1 : longest_character)) {
      fail("{}: line {}: the text is not UTF-8: it has the byte 0x{:02X}.\n{}", name, line,
           static_cast<uint8_t>(text[0]), spell(encoding_advice));
    }
  }
}

}  // namespace

struct RowReader::State {
  State(const std::filesystem::path& path, RowOptions given)
      : options(std::move(given)),
        format(options.format.value_or(format_by_extension(path))),
        file(path),
        decoder(file, is_packed(path), options.encoding) {
    if (!file.is_regular()) return;
    TextDecoder first_reading(file, is_packed(path), options.encoding);
    proofread(first_reading, file.name(), !options.encoding);
    if (!options.encoding) proofread_bytes = file.position();
    file.rewind();
  }

  bool has_rows() const { return parser && !parser->rows.empty(); }

  // An Error is held back until the rows before it have been taken.
  void read_block() {
    try {
      const uint64_t before = decoder.bytes_used();
      const std::string_view text = decoder.read();
      block_bytes = decoder.bytes_used() - before;
      at_end = decoder.ended();
      if (at_end) file.check_unchanged();
      in_context(file.name(), [&] { parse(text); });
    } catch (const Error&) {
      failure = std::current_exception();
      at_end = true;
    }
    block_rows = parser ? parser->rows.size() : 0;
  }

  void parse(std::string_view bytes) {
    if (!parser) {
      start += bytes;
      if (!at_end && start.size() < signature_bytes && start.find_first_of("\r\n") == start.npos) return;
      refuse_other_formats(start);
      bytes = without_bom(start);
      if (!options.format && format == RowFormat::text && starts_like_table(bytes, options))
        format = RowFormat::csv;
      parser = make_parser(format, options);
    }
    parser->is_proofread = proofread_bytes > 0 && decoder.bytes_used() <= proofread_bytes;
    split_lines(bytes);
    if (!at_end) return;
    if (in_line) split_lines("\n");
    parser->finish();
  }

  // LF, CRLF and CR all end a line.
  void split_lines(std::string_view bytes) {
    // memchr is fast, but looks for one byte. Each is sought again only once it has been passed.
    const auto find = [&](char byte) { return bytes.data() + std::min(bytes.find(byte), bytes.size()); };
    const char* line_feed = find('\n');
    const char* carriage_return = find('\r');
    while (!bytes.empty()) {
      if (std::exchange(after_return, false) && bytes[0] == '\n') {
        bytes.remove_prefix(1);
        continue;
      }
      if (line_feed < bytes.data()) line_feed = find('\n');
      if (carriage_return < bytes.data()) carriage_return = find('\r');
      const char* end = std::min(line_feed, carriage_return);
      const auto length = static_cast<size_t>(end - bytes.data());
      in_line = length == bytes.size();
      if (length > 0) parser->take(bytes.substr(0, length), line);
      if (in_line) return;
      parser->take("\n", line++);
      after_return = *end == '\r';
      bytes.remove_prefix(length + 1);
    }
  }

  RowOptions options;
  RowFormat format;
  SteadyFile file;
  TextDecoder decoder;
  std::unique_ptr<RowParser> parser;  // once the start has come
  std::string start;                  // the first bytes, until there are enough to tell a BOM or a signature
  bool in_line = false;
  bool after_return = false;
  bool at_end = false;
  std::exception_ptr failure;
  uint64_t line = 1;
  uint64_t proofread_bytes = 0;
  uint64_t rows_given = 0;
  size_t block_bytes = 0;  // of the latest read
  size_t block_rows = 0;   // that it completed
};

RowReader::RowReader(const std::filesystem::path& path, RowOptions options)
    : state_(std::make_unique<State>(path, std::move(options))) {}

RowReader::~RowReader() = default;

std::optional<InputRow> RowReader::next() {
  while (!state_->has_rows() && !state_->at_end && state_->decoder.readable(0)) state_->read_block();
  if (!state_->has_rows()) {
    if (state_->failure) std::rethrow_exception(state_->failure);
    return std::nullopt;
  }
  std::deque<InputRow>& rows = state_->parser->rows;
  InputRow row = std::move(rows.front());
  rows.pop_front();
  row.number = ++state_->rows_given;
  return row;
}

bool RowReader::ended() const { return state_->at_end && !state_->has_rows() && !state_->failure; }

void RowReader::wait() {
  if (!state_->has_rows() && !state_->at_end) state_->decoder.readable(100);
}

std::optional<InputRow> RowReader::read() {
  while (true) {
    if (std::optional<InputRow> row = next(); row || ended()) return row;
    wait();
  }
}

void RowReader::check_unchanged() { state_->file.check_unchanged(); }

RowFormat RowReader::format() const { return state_->format; }

std::optional<double> RowReader::fraction_read() const {
  const std::optional<uint64_t> size = state_->file.size();
  if (!size) return std::nullopt;
  // The rows of the latest block count as equally long.
  const size_t waiting = state_->has_rows() ? state_->parser->rows.size() : 0;
  const uint64_t taken =
      state_->decoder.bytes_used() - (waiting ? state_->block_bytes * waiting / state_->block_rows : 0);
  return taken >= *size ? 1.0 : static_cast<double>(taken) / static_cast<double>(*size);
}

void for_each_row(const std::filesystem::path& path, RowOptions options,
                  const std::function<void(const Json&)>& take) {
  RowReader reader(path, std::move(options));
  std::optional<InputRow> row = reader.read();
  if (!row) fail("{} has no rows", input_name(path));
  for (; row; row = reader.read()) {
    in_context(fmt::format("{}: line {}", input_name(path), row->line), [&] {
      if (!row->error.empty()) throw Error(row->error);
      take(row->fields);
    });
  }
}

}  // namespace attn_run
