// An array has no room for ids, errors or checks, so those stay in ordinary result lines, in a file beside
// it. Resuming, mending and sharding know only those lines, and row i of the array belongs to line i.
//
// Two files cannot change in one step, so order keeps them together. A row is written before the header that
// counts it, and both before its line. Whenever the run is killed, the array loads, and its rows are right.
// A line holds the hash of its row. Where that differs, as after a power cut or when a mend has moved the
// lines, the array is cut, and the rest is computed again.
#include "vector_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <limits>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/output_file.h"
#include "attn_run/base/utf8.h"
#include "attn_run/formats/npy.h"
#include "check.h"

namespace attn_run::batch {
namespace {

[[noreturn]] void refuse_array(const std::string& name, std::string_view why) {
  fail(
      "cannot resume {}: {}.\nNothing was changed. Choose another `output`, or start again with `overwrite`.",
      printable(name), why);
}

// As it follows a line's `check`.
std::string stand_in_text(std::span<const float> vector) {
  std::string text = dump_json(VectorFile::stand_in(vector));
  text.front() = ',';
  text.pop_back();
  return text;
}

bool is_empty_or_absent(const std::filesystem::path& path) {
  std::error_code absent;
  return file_size(path, absent) == 0 || absent;
}

}  // namespace

void VectorFile::check_is_ours(const std::filesystem::path& path) {
  if (is_empty_or_absent(path) || exists(lines_file(path, true))) return;
  refuse_array(path,
               fmt::format("{} is not beside it", printable(lines_file(path.filename(), true).string())));
}

VectorFile::VectorFile(const std::filesystem::path& path, size_t columns, bool overwrite)
    : columns_(columns), header_bytes_(header(0).size()) {
  if (overwrite || is_empty_or_absent(path)) {
    OutputFile empty(path);
    empty.write(header(0));
    empty.commit();
  }
  file_.emplace(path, O_RDWR);
  read_header();
}

// Its length is the same for any number of rows.
std::string VectorFile::header(uint64_t rows) const {
  return npy_header(std::array<size_t, 2>{rows, columns_});
}

void VectorFile::read_header() {
  std::string found(header_bytes_, '\0');
  struct stat status {};
  if (pread(file_->number(), found.data(), found.size(), 0) < 0 || fstat(file_->number(), &status) != 0)
    fail_system("cannot read", file_->name());
  std::from_chars(found.data() + found.find('(') + 1, found.data() + found.size(), published_);
  if (found != header(published_)) {
    refuse_array(
        file_->name(),
        fmt::format("it is not of vectors of {} numbers, or another program has saved it since", columns_));
  }
  rows_ = std::min(published_,
                   (static_cast<uint64_t>(status.st_size) - header_bytes_) / (offset_of(1) - header_bytes_));
}

Json VectorFile::stand_in(std::span<const float> vector) {
  return {{"embedding_hash", fmt::format("{:016x}", hash_bytes(std::as_bytes(vector)))}};
}

bool VectorFile::holds(uint64_t row, std::string_view line) const {
  if (row >= rows_) return false;
  std::vector<float> vector(columns_);
  if (pread(file_->number(), vector.data(), columns_ * sizeof(float), static_cast<off_t>(offset_of(row))) < 0)
    fail_system("cannot read", file_->name());
  return LineParts(line).rest.starts_with(stand_in_text(vector));
}

std::vector<float> VectorFile::take_from(std::string& line) const {
  constexpr std::string_view lead = R"(,"embedding":[)";
  const std::string_view rest = LineParts(line).rest;
  if (!rest.starts_with(lead)) return {};
  std::vector<float> vector(columns_);
  const char* at = rest.data() + lead.size();
  for (float& value : vector) {
    const auto [end, error] = std::from_chars(at, rest.data() + rest.size(), value);
    if (error != std::errc() || *end != (&value == &vector.back() ? ']' : ',')) return {};
    at = end + 1;
  }
  line.replace(static_cast<size_t>(rest.data() - line.data()), static_cast<size_t>(at - rest.data()),
               stand_in_text(vector));
  return vector;
}

void VectorFile::write_at(uint64_t offset, std::string_view bytes) {
  if (lseek(file_->number(), static_cast<off_t>(offset), SEEK_SET) < 0)
    fail_system("cannot write", file_->name());
  try {
    file_->write_unescaped(bytes);
  } catch (const Error& error) {
    fail("{}\nThe rows so far are safe. Make room, and run the same command to go on.", error.what());
  }
}

void VectorFile::write_held() {
  if (!held_.empty()) write_at(held_at_, held_);
  held_.clear();
}

void VectorFile::put(uint64_t row, std::span<const float> vector) {
  if (vector.empty()) return put(row, std::vector(columns_, std::numeric_limits<float>::quiet_NaN()));
  if (offset_of(row) != held_at_ + held_.size()) write_held();
  if (held_.empty()) held_at_ = offset_of(row);
  held_.append(reinterpret_cast<const char*>(vector.data()), vector.size_bytes());
  rows_ = std::max(rows_, row + 1);
}

void VectorFile::cut(uint64_t row) {
  if (row >= rows_) return;
  rows_ = row;
  publish();
}

void VectorFile::publish() {
  write_held();
  if (rows_ != published_) write_at(0, header(rows_));
  published_ = rows_;
}

void VectorFile::finish() {
  publish();
  if (ftruncate(file_->number(), static_cast<off_t>(offset_of(rows_))) != 0 ||
      (fsync(file_->number()) != 0 && errno != EINVAL))
    fail_system("cannot write", file_->name());
  file_->close();
}

}  // namespace attn_run::batch
