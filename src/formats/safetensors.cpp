#include "attn_run/formats/safetensors.h"

#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/json.h"
#include "attn_run/base/matrix.h"
#include "model_file_errors.h"

namespace attn_run {
namespace {

constexpr size_t length_bytes = sizeof(uint64_t);  // the header's length, which opens the file
constexpr size_t data_alignment = 4096;
constexpr size_t max_dimensions = 64;
constexpr std::string_view metadata_key = "__metadata__";

// A tensor as the header describes it.
struct Entry {
  std::string name;
  std::optional<DType> type;
  std::optional<std::vector<size_t>> shape;
  std::array<uint64_t, 2> offsets{};  // begin and end, counted from the end of the header
  size_t offsets_given = 0;
};

// Collects entries from parser events, several times faster than building the JSON value would be.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  HeaderReader(std::vector<Entry>& entries, Metadata& metadata) : entries_(entries), metadata_(metadata) {}

  bool null() override { return (depth_ == 1 && in_metadata_) || stray(); }
  bool boolean(bool /*value*/) override { return stray(); }
  bool number_integer(int64_t /*negative*/) override { return stray(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return stray(); }
  bool binary(binary_t& /*value*/) override { return stray(); }
  bool start_object(size_t /*size*/) override { return (depth_ < 2 || stray()) && descend(); }
  bool end_object() override { return ascend(); }
  bool end_array() override { return ascend(); }

  bool key(std::string& name) override {
    if (depth_ == 1) {
      in_metadata_ = name == metadata_key;
      if (!in_metadata_) entries_.emplace_back().name = name;
    } else if (depth_ == 2) {
      field_ = name;
    }
    return true;
  }

  bool string(std::string& value) override {
    if (depth_ == 2 && in_metadata_) {
      metadata_.insert_or_assign(field_, std::move(value));
    } else if (in_field("dtype", 2)) {
      entries_.back().type = dtype_named(value);
    } else {
      stray();
    }
    return true;
  }

  bool start_array(size_t /*size*/) override {
    if (in_field("shape", 2)) {
      entries_.back().shape.emplace();
    } else if (!in_field("data_offsets", 2)) {
      stray();
    }
    return descend();
  }

  bool number_unsigned(uint64_t value) override {
    if (in_field("shape", 3) && entries_.back().shape->size() < max_dimensions) {
      entries_.back().shape->push_back(value);
    } else if (in_field("data_offsets", 3) && entries_.back().offsets_given < 2) {
      entries_.back().offsets[entries_.back().offsets_given++] = value;
    } else {
      stray();
    }
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    fail("its header is not valid JSON at byte {}", with_commas(length_bytes + position));
  }

 private:
  bool in_field(std::string_view name, size_t depth) const {
    return depth_ == depth && !in_metadata_ && field_ == name;
  }

  // A value that the format has no place for. It is ignored only inside a field that we do not know.
  bool stray() const {
    if (in_metadata_) fail("{} must be an object of strings", metadata_key);
    if (depth_ == 1) fail("tensor {} is not described by an object", shown_name(entries_.back().name));
    if (field_ == "dtype" || field_ == "shape" || field_ == "data_offsets") {
      fail("tensor {} has a malformed \"{}\"", shown_name(entries_.back().name), field_);
    }
    return true;
  }

  bool descend() {
    if (++depth_ > max_json_depth) fail("its header is nested deeper than the limit of {}", max_json_depth);
    return true;
  }

  bool ascend() {
    if (--depth_ == 1 && !in_metadata_) {
      const Entry& entry = entries_.back();
      if (!entry.type || !entry.shape || entry.offsets_given != 2) {
        fail("tensor {} needs a \"dtype\", a \"shape\" and two \"data_offsets\"", shown_name(entry.name));
      }
    }
    return true;
  }

  std::vector<Entry>& entries_;
  Metadata& metadata_;
  size_t depth_ = 0;
  bool in_metadata_ = false;
  std::string field_;
};

// The header's text. It starts with '{'.
std::string_view find_header(const std::string& name, Bytes file) {
  uint64_t length = 0;
  if (file.size() > length_bytes) std::memcpy(&length, file.data(), length_bytes);
  // Other formats open with a magic word or text, which reads as an absurd length.
  if (length == 0 || length > UINT32_MAX || file[length_bytes] != std::byte{'{'}) {
    fail_wrong_kind(name, file, "safetensors");
  }
  if (length > max_whole_file_bytes) {
    fail("{} has a header of {} bytes, over the limit of {} MiB", name, with_commas(length),
         max_whole_file_bytes >> 20);
  }
  if (length > file.size() - length_bytes) {
    fail("{} is cut short: its header ends at byte {}, but the file has {}. Download it again.", name,
         with_commas(length_bytes + length), with_commas(file.size()));
  }
  return {reinterpret_cast<const char*>(&file[length_bytes]), length};
}

void check_size(const Entry& entry) {
  const auto [begin, end] = entry.offsets;
  if (end < begin || end > INT64_MAX) fail("tensor {} has impossible offsets", shown_name(entry.name));
  if (entry.type == DType::other) return;
  uint64_t needed = size_of(*entry.type);
  for (const size_t extent : *entry.shape) {
    if (__builtin_mul_overflow(needed, extent, &needed)) {
      fail("tensor {} has an impossibly large shape", shown_name(entry.name));
    }
  }
  if (needed != end - begin) {
    fail("tensor {} has {} bytes, but {} of shape [{}] needs {}", shown_name(entry.name),
         with_commas(end - begin), name_of(*entry.type), fmt::join(*entry.shape, ", "), with_commas(needed));
  }
}

// Sorts the entries by place, and checks that each starts where the last one ended.
void check_layout(std::vector<Entry>& entries) {
  if (!std::ranges::is_sorted(entries, {}, &Entry::offsets)) std::ranges::sort(entries, {}, &Entry::offsets);
  uint64_t end = 0;
  for (const Entry& entry : entries) {
    check_size(entry);
    if (entry.offsets[0] != end) {
      fail("tensor {} starts at offset {}, but the data before it ends at {}", shown_name(entry.name),
           with_commas(entry.offsets[0]), with_commas(end));
    }
    end = entry.offsets[1];
  }
}

}  // namespace

Safetensors open_safetensors(const std::filesystem::path& path) {
  Safetensors opened{MappedFile(path), {}, {}};
  const std::string name = input_name(path);
  const Bytes file = opened.file.bytes();
  const std::string_view header = find_header(name, file);
  const Bytes data = file.subspan(length_bytes + header.size());

  std::vector<Entry> entries;
  try {
    HeaderReader reader(entries, opened.metadata);
    Json::sax_parse(header, &reader);
    check_layout(entries);
  } catch (const Error& error) {
    fail("{} is damaged: {}. Download it again.", name, error.what());
  }

  const uint64_t data_end = entries.empty() ? 0 : entries.back().offsets[1];
  const uint64_t file_end = file.size() - data.size() + data_end;
  if (data_end > data.size()) {
    fail("{} is cut short: tensor {} ends at byte {}, but the file has {}. Download it again.", name,
         shown_name(entries.back().name), with_commas(file_end), with_commas(file.size()));
  }
  if (data_end < data.size()) {
    fail("{} is damaged: its tensors end at byte {}, but the file has {}. Download it again.", name,
         with_commas(file_end), with_commas(file.size()));
  }

  for (Entry& entry : entries) {
    const auto [begin, end] = entry.offsets;
    Tensor tensor{*entry.type, std::move(*entry.shape), data.subspan(begin, end - begin)};
    if (!opened.tensors.try_emplace(std::move(entry.name), std::move(tensor)).second) {
      fail("{} is damaged: tensor {} appears twice. Download it again.", name, shown_name(entry.name));
    }
  }
  return opened;
}

void write_safetensors_header(OutputFile& out, const Tensors& tensors, const Metadata& metadata) {
  std::vector<std::string> members;
  if (!metadata.empty()) members.push_back(fmt::format("\"{}\":{}", metadata_key, Json(metadata).dump()));
  uint64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    uint64_t size = size_of(tensor.type);
    for (const size_t length : tensor.shape) size *= length;
    members.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
                                  Json(name).dump(), name_of(tensor.type), fmt::join(tensor.shape, ","),
                                  offset, offset + size));
    offset += size;
  }
  std::string header = fmt::format("{{{}}}", fmt::join(members, ","));
  header.resize(round_up(length_bytes + header.size(), data_alignment) - length_bytes, ' ');

  const uint64_t length = header.size();
  out.write(std::as_bytes(std::span(&length, 1)));
  out.write(header);
}

void write_safetensors(OutputFile& out, const Tensors& tensors, const Metadata& metadata) {
  write_safetensors_header(out, tensors, metadata);
  for (const auto& [name, tensor] : tensors) out.write(tensor.bytes);
}

}  // namespace attn_run
