#include "attn_run/base/json.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <unordered_set>
#include <vector>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

// "-0.0120e5" has "12".
std::string significant_digits(std::string_view number) {
  std::string digits(number.substr(0, number.find_first_of("eE")));
  std::erase(digits, '.');
  digits.erase(0, digits.find_first_not_of("-0"));
  digits.erase(digits.find_last_not_of('0') + 1);
  return digits;
}

// Whether `text` is a way to print `value`, the double nearest to it: 19.90 and 0.10000000000000001 are.
bool double_holds(std::string_view text, double value) {
  using Limits = std::numeric_limits<double>;
  if (text.size() <= Limits::digits10 && std::isnormal(value)) return true;
  if (text.find('.') == text.npos && text.find_first_of("eE") == text.npos)
    return false;  // whole, past 64 bits
  std::array<char, 32> buffer;
  const std::string_view shortest(buffer.data(),
                                  std::to_chars(buffer.data(), buffer.data() + buffer.size(), value).ptr);
  if (text == shortest) return true;
  const std::string digits = significant_digits(text);
  if (digits.size() > Limits::max_digits10) return false;
  return digits == significant_digits(shortest) ||
         digits == significant_digits(fmt::format("{:.{}g}", value, digits.size()));
}

// What to do about the word at `at`, if it is one that Python or R writes in place of JSON.
std::string foreign_word_advice(std::string_view text, size_t at) {
  const auto is_letter = [&](size_t i) {
    return i < text.size() && (text[i] | 32) >= 'a' && (text[i] | 32) <= 'z';
  };
  size_t end = at;
  while (is_letter(end)) ++end;
  while (at > 0 && is_letter(at - 1)) --at;
  const std::string_view word = text.substr(std::min(at, text.size()), end - at);
  for (const std::string_view name : {"NaN", "nan", "NA", "NaT", "Infinity", "Inf", "inf"}) {
    if (word == name)
      return fmt::format("JSON has no {}. Write null in its place, as pandas' to_json does", word);
  }
  if (word == "None" || word == "True" || word == "False" || (at < text.size() && text[at] == '\''))
    return "JSON has double quotes, null, true and false. In Python, write it with json.dumps";
  return "";
}

// Builds a value from parser events. The library's own builder has no depth limit, and takes quadratic
// time over an ordered object's keys.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  Builder(Json& root, std::string_view text, bool exact) : root_(root), text_(text), exact_(exact) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return open(); }
  bool start_object(size_t /*size*/) override { return open(); }

  bool number_float(double value, const std::string& text) override {
    if (!exact_ || double_holds(text, value)) return add(value);
    return add(Json::binary(std::vector<uint8_t>(text.begin(), text.end())));
  }

  bool key(std::string& name) override {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() override { return add(close().values); }

  bool end_object() override {
    Container members = close();
    std::unordered_set<std::string_view> seen;
    Json::object_t object;
    object.reserve(members.keys.size());
    for (size_t i = 0; i < members.keys.size(); ++i) {
      if (!seen.insert(members.keys[i]).second) fail("the key {} appears twice", excerpt(members.keys[i]));
      object.emplace_back(members.keys[i], std::move(members.values[i]));
    }
    return add(std::move(object));
  }

  bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& error) override {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    if (cause.starts_with("parse error at ")) cause.remove_prefix(15);
    // A one-line text is often one line of a file, whose own number the caller gives.
    if (cause.starts_with("line 1, ")) cause.remove_prefix(8);
    const std::string advice = foreign_word_advice(text_, position - 1);
    if (!advice.empty() && cause.find("invalid string") == cause.npos)
      fail("not valid JSON: {}: {}.", cause.substr(0, cause.find(':')), advice);
    fail("not valid JSON: {}", printable(cause.substr(0, 240)));
  }

 private:
  struct Container {
    std::vector<std::string> keys;
    Json::array_t values;
  };

  bool add(Json value) {
    (open_.empty() ? root_ : open_.back().values.emplace_back()) = std::move(value);
    return true;
  }

  bool open() {
    if (open_.size() == max_json_depth) fail("JSON is nested deeper than the limit of {}", max_json_depth);
    open_.emplace_back();
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  Json& root_;
  std::string_view text_;
  bool exact_;
  std::vector<Container> open_;
};

Json build_json(std::string_view text, bool exact) {
  // The parser would take a zero byte for the end of the text.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    fail("not valid JSON: byte {} is zero. If the text is UTF-16, save it as UTF-8.", with_commas(zero + 1));
  }
  Json value;
  Builder builder(value, text, exact);
  Json::sax_parse(text, &builder);
  return value;
}

bool has_long_number(const Json& value) {
  return value.is_binary() ||
         (value.is_structured() && std::any_of(value.begin(), value.end(), has_long_number));
}

std::string library_dump(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void append_json(const Json& value, std::string& text) {
  if (!value.is_structured()) {
    const std::optional<std::string_view> digits = long_number(value);
    text += digits ? std::string(*digits) : library_dump(value);
    return;
  }
  text += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) text += ',';
    if (value.is_object()) text += library_dump(item.key()) + ':';
    append_json(*item, text);
  }
  text += value.is_object() ? '}' : ']';
}

}  // namespace

Json parse_json(std::string_view text) { return build_json(text, false); }

Json parse_exact_json(std::string_view text) { return build_json(text, true); }

std::optional<std::string_view> long_number(const Json& value) {
  if (!value.is_binary()) return std::nullopt;
  const Json::binary_t& bytes = value.get_binary();
  return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

std::string dump_json(const Json& value) {
  if (!has_long_number(value)) return library_dump(value);
  std::string text;
  append_json(value, text);
  return text;
}

Json with_rounded_numbers(Json value) {
  return has_long_number(value) ? parse_json(dump_json(value)) : std::move(value);
}

Json read_json(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  return in_context(input_name(path), [&] { return parse_json(text); });
}

std::string excerpt(const Json& value) {
  constexpr size_t longest = 60;
  const std::string text = dump_json(value);
  if (text.size() <= longest) return printable(text);
  return printable(text.substr(0, valid_utf8_prefix(text.substr(0, longest)))) + "...";
}

}  // namespace attn_run
