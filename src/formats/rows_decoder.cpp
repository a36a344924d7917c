#include "rows_decoder.h"

#include <strings.h>

#include <algorithm>
#include <cerrno>
#include <new>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/formats/rows.h"

namespace attn_run {
namespace {

iconv_t open_converter(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    fail("expected an encoding that 'iconv -l' lists, such as windows-1252, latin1 or utf-16, but found '{}'",
         printable(encoding));
  }
  return converter;
}

}  // namespace

void check_encoding(const std::string& name) { iconv_close(open_converter(name)); }

bool is_utf8(const std::string& encoding) {
  return strcasecmp(encoding.c_str(), "utf-8") == 0 || strcasecmp(encoding.c_str(), "utf8") == 0;
}

TextDecoder::TextDecoder(SteadyFile& file, bool packed, const std::optional<std::string>& encoding)
    : file_(file),
      encoding_(encoding.value_or("utf-8")),
      converter_(is_utf8(encoding_) ? nullptr : open_converter(encoding_), iconv_close) {
  constexpr int gzip_header = 16;
  if (packed && inflateInit2(&zip_.emplace(), MAX_WBITS + gzip_header) != Z_OK) throw std::bad_alloc();
}

TextDecoder::~TextDecoder() {
  if (zip_) inflateEnd(&*zip_);
}

bool TextDecoder::readable(int milliseconds) const {
  return !unused_.empty() || zip_has_more_ || file_.readable(milliseconds);
}

std::string_view TextDecoder::read() {
  if (unused_.empty() && !zip_has_more_) {
    unused_ = file_.read();
    ended_ = unused_.empty();
  }
  return in_context(file_.name(), [&] {
    const std::string_view bytes = zip_ ? unpack() : take_block();
    return converter_ ? convert(bytes) : bytes;
  });
}

std::string_view TextDecoder::take_block() {
  const std::string_view block = unused_.substr(0, block_bytes);
  unused_.remove_prefix(block.size());
  return block;
}

std::string_view TextDecoder::unpack() {
  if (ended_ && !zip_is_whole_) fail("the gzip data is cut short. Copy or download it again.");
  if (ended_) return {};
  z_stream& zip = *zip_;
  zip.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(unused_.data()));
  zip.avail_in = static_cast<uInt>(unused_.size());
  zip.next_out = reinterpret_cast<Bytef*>(unpacked_.data());
  zip.avail_out = block_bytes;
  const int status = inflate(&zip, Z_NO_FLUSH);
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
    fail("the name ends in .gz, but this is not gzip data, or it is damaged ({})", zip.msg ? zip.msg : "");
  unused_.remove_prefix(unused_.size() - zip.avail_in);
  zip_is_whole_ = status == Z_STREAM_END;
  zip_has_more_ = !zip_is_whole_ && zip.avail_out == 0;
  const size_t size = block_bytes - zip.avail_out;
  if (zip_is_whole_) inflateReset(&zip);  // `cat a.gz b.gz` and bgzip make files of several members
  return {unpacked_.data(), size};
}

std::string_view TextDecoder::convert(std::string_view bytes) {
  constexpr size_t most_growth = 12;  // a byte of TSCII may be four characters
  if (converted_.empty() && bytes != without_bom(bytes))
    fail("the text starts with UTF-8's byte order mark, so it is not {}. Leave out `encoding`.",
         printable(encoding_));
  unconverted_ += bytes;
  converted_.resize(std::max(converted_.size(), most_growth * (unconverted_.size() + 1)));
  char* in = unconverted_.data();
  char* out = converted_.data();
  size_t in_left = unconverted_.size();
  size_t room = converted_.size();
  const bool stopped = iconv(converter_.get(), &in, &in_left, &out, &room) == static_cast<size_t>(-1);
  const bool is_bad = stopped && (errno != EINVAL || ended_);
  if (ended_) iconv(converter_.get(), nullptr, nullptr, &out, &room);
  const std::string_view text(converted_.data(), out);
  line_ += static_cast<uint64_t>(std::ranges::count(text, '\n'));
  if (is_bad) {
    fail("line {}: the text is not {}: it has the byte 0x{:02X}. Name another `encoding`.", line_,
         printable(encoding_), static_cast<uint8_t>(*in));
  }
  unconverted_.erase(0, unconverted_.size() - in_left);
  return text;
}

}  // namespace attn_run
