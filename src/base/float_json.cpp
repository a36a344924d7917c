#include "attn_run/base/float_json.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <vector>

namespace attn_run {
namespace {

Json floats_as_text(std::span<const float> values, bool as_list) {
  constexpr size_t longest = sizeof("-1.23456789e-38");
  std::vector<uint8_t> bytes(values.size() * longest + 2);
  char* const start = reinterpret_cast<char*>(bytes.data());
  char* end = start;
  if (as_list) *end++ = '[';
  for (const float& value : values) {
    if (&value != values.data()) *end++ = ',';
    end = std::to_chars(end, end + longest, value).ptr;
  }
  if (as_list) *end++ = ']';
  bytes.resize(static_cast<size_t>(end - start));
  return Json::binary(std::move(bytes));
}

}  // namespace

Json float_json(float value) { return floats_as_text({&value, 1}, false); }
Json float_json(std::span<const float> values) { return floats_as_text(values, true); }

}  // namespace attn_run
