// Bytes from a file or pipe, to lines, to the parser of their format.
#include "attn_run/formats/rows.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>

#include "attn_run/base/descriptor.h"
#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/utf8.h"
#include "rows_parser.h"

namespace attn_run {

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
    check_utf8(row_.text());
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

RowFormat format_by_extension(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  if (extension == ".csv" || extension == ".tsv") return RowFormat::csv;
  if (extension == ".txt") return RowFormat::text;
  return extension == ".json" ? RowFormat::json : RowFormat::jsonl;
}

std::unique_ptr<RowParser> make_parser(RowFormat format, RowOptions options) {
  if (format == RowFormat::csv) return make_table_parser(std::move(options));
  if (format == RowFormat::text) return std::make_unique<TextParser>(std::move(options.text_field));
  return make_json_parser(format);
}

constexpr size_t signature_bytes = 5;

void refuse_other_formats(std::string_view start) {
  if (start.starts_with("PK\x03\x04") || start.starts_with("\xD0\xCF\x11\xE0")) {
    fail("this is a workbook (.xlsx, .xls, .ods) or a zip archive, not text. Save the sheet as CSV UTF-8.");
  }
  if (start.starts_with("\x1F\x8B")) fail("this is gzip data, not text. Unpack it, or pipe it through zcat.");
  if (start.starts_with("PAR1\x15")) fail("this is Parquet, not text. Export it as JSON Lines or CSV.");
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") ||
      start.substr(0, 2).find('\0') != std::string_view::npos) {
    fail("the text is UTF-16, not UTF-8. Save it as UTF-8.");
  }
}

}  // namespace

struct RowReader::State {
  State(const std::filesystem::path& path, RowOptions options)
      : file(path, O_RDONLY),
        format(options.format.value_or(format_by_extension(path))),
        parser(make_parser(format, std::move(options))) {}

  bool readable(int milliseconds) const {
    pollfd request = {.fd = file.number(), .events = POLLIN};
    return poll(&request, 1, milliseconds) > 0;
  }

  // An Error is held back until the rows before it have been taken.
  void read_block() {
    try {
      block_bytes = file.read(buffer);
      bytes_read += block_bytes;
      at_end = block_bytes == 0;
      in_context(file.name(), [&] { parse({buffer.data(), block_bytes}); });
    } catch (const Error&) {
      failure = std::current_exception();
      at_end = true;
    }
    block_rows = parser->rows.size();
  }

  void parse(std::string_view bytes) {
    if (!started) {
      start += bytes;
      if (!at_end && start.size() < signature_bytes && start.find_first_of("\r\n") == start.npos) return;
      started = true;
      refuse_other_formats(start);
      bytes = without_bom(start);
    }
    split_lines(bytes);
    if (!at_end) return;
    if (in_line) split_lines("\n");
    parser->finish();
  }

  // LF, CRLF and CR all end a line.
  void split_lines(std::string_view bytes) {
    while (!bytes.empty()) {
      if (std::exchange(after_return, false) && bytes[0] == '\n') {
        bytes.remove_prefix(1);
        continue;
      }
      const auto end = std::ranges::find_if(bytes, [](char byte) { return byte == '\n' || byte == '\r'; });
      const auto length = static_cast<size_t>(end - bytes.begin());
      in_line = length == bytes.size();
      if (length > 0) parser->take(bytes.substr(0, length), line);
      if (in_line) return;
      parser->take("\n", line++);
      after_return = *end == '\r';
      bytes.remove_prefix(length + 1);
    }
  }

  Descriptor file;
  RowFormat format;
  std::unique_ptr<RowParser> parser;
  std::array<char, 65536> buffer;
  std::string start;  // the first bytes, until there are enough to tell a BOM or a signature
  bool started = false;
  bool in_line = false;
  bool after_return = false;
  bool at_end = false;
  std::exception_ptr failure;
  uint64_t line = 1;
  uint64_t rows_given = 0;
  uint64_t bytes_read = 0;
  size_t block_bytes = 0;  // of the latest read
  size_t block_rows = 0;   // that it completed
};

RowReader::RowReader(const std::filesystem::path& path, RowOptions options)
    : state_(std::make_unique<State>(path, std::move(options))) {}

RowReader::~RowReader() = default;

std::optional<InputRow> RowReader::next() {
  std::deque<InputRow>& rows = state_->parser->rows;
  while (rows.empty() && !state_->at_end && state_->readable(0)) state_->read_block();
  if (rows.empty()) {
    if (state_->failure) std::rethrow_exception(state_->failure);
    return std::nullopt;
  }
  InputRow row = std::move(rows.front());
  rows.pop_front();
  row.number = ++state_->rows_given;
  return row;
}

bool RowReader::ended() const { return state_->at_end && state_->parser->rows.empty() && !state_->failure; }

void RowReader::wait() {
  if (state_->parser->rows.empty() && !state_->at_end) state_->readable(100);
}

std::optional<InputRow> RowReader::read() {
  while (true) {
    if (std::optional<InputRow> row = next(); row || ended()) return row;
    wait();
  }
}

RowFormat RowReader::format() const { return state_->format; }

std::optional<double> RowReader::fraction_read() const {
  struct stat status;
  if (fstat(state_->file.number(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  // The rows of the latest block count as equally long.
  const size_t waiting = state_->parser->rows.size();
  const uint64_t taken =
      state_->bytes_read - (waiting ? state_->block_bytes * waiting / state_->block_rows : 0);
  const auto size = static_cast<uint64_t>(status.st_size);
  return taken >= size ? 1.0 : static_cast<double>(taken) / static_cast<double>(size);
}

}  // namespace attn_run
