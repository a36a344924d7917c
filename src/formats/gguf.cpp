#include "attn_run/formats/gguf.h"

#include <array>
#include <bit>
#include <cstring>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "gguf_encodings.h"
#include "model_file_errors.h"

namespace attn_run {
namespace {

constexpr std::string_view gguf_magic = "GGUF";
constexpr uint64_t max_records = 1 << 16;  // of keys, and of tensors
constexpr uint32_t max_gguf_dimensions = 4;

// In the order of their numbers in the file.
enum class ValueType : uint32_t { u8, i8, u16, i16, u32, i32, f32, flag, text, array, u64, i64, f64 };
constexpr std::array<size_t, 13> value_sizes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

template <class... Args>
[[noreturn]] void fail_damaged(fmt::format_string<Args...> format, Args&&... args) {
  fail("the file is damaged: {}. Download it again.", fmt::format(format, std::forward<Args>(args)...));
}

// Reads the header from front to back, and never past the end of its bytes.
class Cursor {
 public:
  explicit Cursor(Bytes bytes) : bytes_(bytes) {}

  size_t position() const { return position_; }
  Bytes since(size_t start) const { return bytes_.subspan(start, position_ - start); }

  Bytes take(uint64_t count, size_t unit = 1) {
    if (count > (bytes_.size() - position_) / unit) {
      fail("the file is cut short: its header goes on past its {} bytes. Download it again.",
           with_commas(bytes_.size()));
    }
    position_ += count * unit;
    if (position_ > max_whole_file_bytes) {
      fail("the header is larger than the limit of {} MiB", max_whole_file_bytes >> 20);
    }
    return since(position_ - count * unit);
  }

  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view read_text() {
    const Bytes text = take(read<uint64_t>());
    return {reinterpret_cast<const char*>(text.data()), text.size()};
  }

 private:
  Bytes bytes_;
  size_t position_ = 0;
};

GgufValue read_value(Cursor& cursor, std::string_view key) {
  GgufValue value{.type = cursor.read<uint32_t>(), .count = 1};
  if (ValueType{value.type} == ValueType::array) {
    value.is_array = true;
    value.type = cursor.read<uint32_t>();
    value.count = cursor.read<uint64_t>();
  }
  if (value.type >= value_sizes.size() || ValueType{value.type} == ValueType::array) {
    fail_damaged("{} has the unknown type {}", shown_name(key), value.type);
  }
  const size_t start = cursor.position();
  if (ValueType{value.type} == ValueType::text) {
    for (size_t i = 0; i < value.count; ++i) cursor.read_text();
  } else {
    cursor.take(value.count, value_sizes[value.type]);
  }
  value.bytes = cursor.since(start);
  return value;
}

template <class T>
T read_element(Cursor& cursor, ValueType type, std::string_view key) {
  const auto convert = [&]<class Stored>(Stored stored) -> T {
    constexpr bool is_number = std::is_arithmetic_v<Stored> && !std::is_same_v<Stored, bool>;
    if constexpr (std::is_same_v<T, Stored> || (std::is_same_v<T, double> && is_number)) {
      return static_cast<T>(stored);
    } else if constexpr (std::is_same_v<T, int64_t> && is_number && std::is_integral_v<Stored>) {
      if (std::in_range<T>(stored)) return static_cast<T>(stored);
    }
    fail("{} should hold {}", key,
         std::is_same_v<T, int64_t>  ? "a whole number"
         : std::is_same_v<T, double> ? "a number"
         : std::is_same_v<T, bool>   ? "true or false"
                                     : "text");
  };
  switch (type) {
    case ValueType::u8: return convert(cursor.read<uint8_t>());
    case ValueType::i8: return convert(cursor.read<int8_t>());
    case ValueType::u16: return convert(cursor.read<uint16_t>());
    case ValueType::i16: return convert(cursor.read<int16_t>());
    case ValueType::u32: return convert(cursor.read<uint32_t>());
    case ValueType::i32: return convert(cursor.read<int32_t>());
    case ValueType::u64: return convert(cursor.read<uint64_t>());
    case ValueType::i64: return convert(cursor.read<int64_t>());
    case ValueType::f32: return convert(cursor.read<float>());
    case ValueType::f64: return convert(cursor.read<double>());
    case ValueType::flag: return convert(cursor.read<uint8_t>() != 0);
    default: return convert(cursor.read_text());
  }
}

// A tensor as the header describes it.
struct Record {
  std::string_view name;
  GgufTensor tensor;
  uint64_t size = 0;
  uint64_t offset = 0;  // from the start of the data
};

Record read_record(Cursor& cursor) {
  Record record{.name = cursor.read_text()};
  GgufTensor& tensor = record.tensor;
  const std::string name = shown_name(record.name);
  const auto dimensions = cursor.read<uint32_t>();
  if (dimensions > max_gguf_dimensions) fail_damaged("tensor {} has {} dimensions", name, dimensions);
  uint64_t weights = 1;
  for (uint32_t i = 0; i < dimensions; ++i) {
    const auto extent = cursor.read<uint64_t>();
    if (extent == 0 || extent > (uint64_t{1} << 56) / weights) {
      fail_damaged("tensor {} has an impossible shape", name);
    }
    weights *= extent;
    tensor.shape.insert(tensor.shape.begin(), extent);
  }
  if (tensor.shape.empty()) tensor.shape = {1};

  const auto id = cursor.read<uint32_t>();
  tensor.encoding = find_gguf_encoding(id);
  if (tensor.encoding == nullptr) {
    fail(
        "tensor {} is stored as {}, which attn-run cannot read.\nUse a Q8_0, Q4_K_M, other K or F16 file of "
        "this model, or its original weights.",
        name, foreign_gguf_encoding_name(id));
  }
  const GgufEncoding& encoding = *tensor.encoding;
  if (tensor.columns() % encoding.block_weights != 0) {
    fail_damaged("tensor {} has rows of {}, but {} needs a multiple of {}", name, tensor.columns(),
                 encoding.name, encoding.block_weights);
  }
  tensor.type = dtype_named(encoding.name);
  record.size = weights / encoding.block_weights * encoding.block_bytes;
  record.offset = cursor.read<uint64_t>();
  return record;
}

void check_version(uint32_t version) {
  if (version != 0 && version % 65536 == 0) {
    fail("this GGUF file is for big-endian machines. Use the model's ordinary file.");
  }
  if (version != 2 && version != 3) {
    fail("GGUF version {} is not supported, only 2 and 3. Use another file of this model.", version);
  }
}

// Tensors follow the header in the order of their records, each padded to the alignment.
void place_tensors(Gguf& gguf, std::vector<Record> records, size_t header_end) {
  const int64_t stated = gguf.find<int64_t>("general.alignment").value_or(32);
  const auto alignment = static_cast<uint64_t>(stated);
  if (!std::has_single_bit(alignment) || alignment > UINT32_MAX) {
    fail_damaged("general.alignment is {}, not a power of two below 2^32", stated);
  }
  const Bytes file = gguf.file.bytes();
  const uint64_t data_start = round_up(header_end, alignment);
  uint64_t offset = 0;
  for (Record& record : records) {
    if (record.offset != offset) {
      fail_damaged("tensor {} starts at offset {}, not {}", shown_name(record.name),
                   with_commas(record.offset), with_commas(offset));
    }
    const uint64_t end = data_start + offset + record.size;
    if (end > file.size()) {
      fail("the file is cut short: tensor {} ends at byte {}, but the file has {}. Download it again.",
           shown_name(record.name), with_commas(end), with_commas(file.size()));
    }
    record.tensor.bytes = file.subspan(data_start + offset, record.size);
    if (!gguf.tensors.emplace(record.name, std::move(record.tensor)).second) {
      fail_damaged("tensor {} appears twice", shown_name(record.name));
    }
    offset += round_up(record.size, alignment);
  }
}

void read_header(Gguf& gguf) {
  Cursor cursor(gguf.file.bytes());
  cursor.take(gguf_magic.size());
  check_version(cursor.read<uint32_t>());
  const auto tensor_count = cursor.read<uint64_t>();
  const auto key_count = cursor.read<uint64_t>();
  if (tensor_count > max_records || key_count > max_records) {
    fail_damaged("it claims {} tensors and {} keys, and the limit is {} of each", with_commas(tensor_count),
                 with_commas(key_count), with_commas(max_records));
  }
  for (uint64_t i = 0; i < key_count; ++i) {
    const std::string_view key = cursor.read_text();
    if (!gguf.metadata.emplace(key, read_value(cursor, key)).second) {
      fail_damaged("{} appears twice", shown_name(key));
    }
  }
  if (const int64_t parts = gguf.find<int64_t>("split.count").value_or(1); parts > 1) {
    fail("this is one part of a model split over {} files. Join them with 'llama-gguf-split --merge'.",
         parts);
  }
  std::vector<Record> records;
  for (uint64_t i = 0; i < tensor_count; ++i) records.push_back(read_record(cursor));
  place_tensors(gguf, std::move(records), cursor.position());
}

}  // namespace

template <class T>
std::optional<T> Gguf::find(std::string_view key) const {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  const GgufValue& value = found->second;
  if (value.is_array) fail("{} should hold one value, not an array of {}", key, with_commas(value.count));
  Cursor cursor(value.bytes);
  return read_element<T>(cursor, ValueType{value.type}, key);
}

template <class T>
std::optional<std::vector<T>> Gguf::find_array(std::string_view key) const {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  const GgufValue& value = found->second;
  if (!value.is_array) fail("{} should hold an array, not one value", key);
  Cursor cursor(value.bytes);
  std::vector<T> elements;
  elements.reserve(value.count);
  while (elements.size() < value.count)
    elements.push_back(read_element<T>(cursor, ValueType{value.type}, key));
  return elements;
}

template std::optional<int64_t> Gguf::find(std::string_view) const;
template std::optional<double> Gguf::find(std::string_view) const;
template std::optional<bool> Gguf::find(std::string_view) const;
template std::optional<std::string_view> Gguf::find(std::string_view) const;
template std::optional<std::vector<int64_t>> Gguf::find_array(std::string_view) const;
template std::optional<std::vector<double>> Gguf::find_array(std::string_view) const;
template std::optional<std::vector<bool>> Gguf::find_array(std::string_view) const;
template std::optional<std::vector<std::string_view>> Gguf::find_array(std::string_view) const;

bool is_gguf(Bytes file) {
  return file.size() >= gguf_magic.size() &&
         std::memcmp(file.data(), gguf_magic.data(), gguf_magic.size()) == 0;
}

Gguf open_gguf(const std::filesystem::path& path) {
  Gguf gguf{MappedFile(path), {}, {}};
  if (!is_gguf(gguf.file.bytes())) fail_wrong_kind(input_name(path), gguf.file.bytes(), "GGUF");
  in_context(input_name(path), [&] { read_header(gguf); });
  return gguf;
}

}  // namespace attn_run
