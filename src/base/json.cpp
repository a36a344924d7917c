#include "attn_run/base/json.h"

#include <nlohmann/json.hpp>
#include <unordered_set>
#include <vector>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/utf8.h"

namespace attn_run {
namespace {

// Builds a value from parser events. The library's own builder has no depth limit, and takes quadratic
// time over an ordered object's keys.
class Builder final : public nlohmann::json_sax<Json> {
 public:
  explicit Builder(Json& root) : root_(root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_array(size_t /*size*/) override { return open(); }
  bool start_object(size_t /*size*/) override { return open(); }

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

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    if (cause.starts_with("parse error at ")) cause.remove_prefix(15);
    // A one-line text is often one line of a file, whose own number the caller gives.
    if (cause.starts_with("line 1, ")) cause.remove_prefix(8);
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
  std::vector<Container> open_;
};

}  // namespace

Json parse_json(std::string_view text) {
  // The parser would take a zero byte for the end of the text.
  if (const size_t zero = text.find('\0'); zero != std::string_view::npos) {
    fail("not valid JSON: byte {} is zero. If the text is UTF-16, save it as UTF-8.", with_commas(zero + 1));
  }
  Json value;
  Builder builder(value);
  Json::sax_parse(text, &builder);
  return value;
}

Json read_json(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  return in_context(input_name(path), [&] { return parse_json(text); });
}

std::string excerpt(const Json& value) {
  constexpr size_t longest = 60;
  const std::string text = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (text.size() <= longest) return printable(text);
  return printable(text.substr(0, valid_utf8_prefix(text.substr(0, longest)))) + "...";
}

}  // namespace attn_run
