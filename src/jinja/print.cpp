#include "print.h"

#include "attn_run/base/error.h"
#include "characters.h"

namespace attn_run::jinja {
namespace {

std::string spell_number(const Value& value) {
  if (value.is_integer()) return std::to_string(value.integer());
  const std::string digits = fmt::format("{}", value.number());
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

// The escapes that Python and JSON share. Empty for any other character.
std::string common_escape(int32_t code, char quote) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (code == '\\' || code == quote) return {'\\', static_cast<char>(code)};
  return {};
}

std::string python_escape(int32_t code) {
  const auto category = utf8proc_category(code);
  const bool is_visible = category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
  if (is_visible || code == ' ') return {};
  if (code < 0x100) return fmt::format("\\x{:02x}", code);
  return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
}

std::string json_escape(int32_t code, bool ascii_only) {
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  if (code >= ' ' && (code < 0x7F || !ascii_only)) return {};
  if (code < 0x10000) return fmt::format("\\u{:04x}", code);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
}

// Writes a value as Python's repr() does or, given a style, as JSON.
class Printer {
 public:
  Printer(Writer& out, const JsonStyle* json) : out_(out), json_(json) {}

  void value(const Value& item) {
    const Workspace::Level level(out_.workspace());
    if (item.is<Text>()) return quoted(item.text());
    if (item.is<None>()) return out_.add(json_ ? "null" : "None");
    if (item.is<bool>() && json_) return out_.add(item.truth() ? "true" : "false");
    if (item.is<bool>()) return out_.add(item.truth() ? "True" : "False");
    if (item.is_number()) return out_.add(spell_number(item));
    if (item.is<List>()) return list(*item.as<List>());
    if (item.is<Dict>()) return dict(item.as<Dict>()->entries());
    if (item.is<Undefined>() && !json_) return out_.add("Undefined");
    item.fail_expecting("a value that can be written");
  }

 private:
  void quoted(const Text& text) {
    const auto has = [&](char byte) { return text.bytes.find(byte) != std::string_view::npos; };
    const std::string_view quote = json_ || (has('\'') && !has('"')) ? "\"" : "'";
    out_.add(quote);
    size_t written = 0;
    for (size_t at = 0; at < text.bytes.size();) {
      const auto character = first_character(text.bytes.substr(at));
      const int32_t code = code_point(character);
      std::string escape = common_escape(code, quote[0]);
      if (escape.empty()) escape = json_ ? json_escape(code, json_->ascii_only) : python_escape(code);
      if (!escape.empty()) {
        out_.add(text.slice(written, at - written));
        out_.add(escape, !data_within(text.slice(at, 1)).empty());
        written = at + character.size();
      }
      at += character.size();
    }
    out_.add(text.slice(written));
    out_.add(quote);
  }

  void list(const List& items) {
    const bool is_tuple = items.is_tuple && !json_;
    out_.add(is_tuple ? "(" : "[");
    separated(items.size, [&](size_t index) { value(items.first[index]); });
    out_.add(!is_tuple ? "]" : items.size == 1 ? ",)" : ")");
  }

  void dict(std::span<const Entry> entries) {
    Entries sorted(out_.workspace());
    if (json_ && json_->sort_keys) {
      sorted.append(entries);
      std::ranges::stable_sort(
          sorted, [&](const Entry& a, const Entry& b) { return less(a.key, b.key, out_.workspace()); });
      entries = sorted;
    }
    out_.add("{");
    separated(entries.size(), [&](size_t index) {
      const std::string_view quote = json_ && !entries[index].key.is<Text>() ? "\"" : "";
      out_.add(quote);
      value(entries[index].key);
      out_.add(quote);
      out_.add(json_ ? json_->colon : ": ");
      value(entries[index].value);
    });
    out_.add("}");
  }

  void separated(size_t count, auto&& write) {
    if (count == 0) return;
    ++depth_;
    for (size_t index = 0; index < count; ++index) {
      if (index > 0) out_.add(json_ ? json_->comma : ", ");
      new_line();
      write(index);
    }
    --depth_;
    new_line();
  }

  void new_line() {
    if (!json_ || !json_->indent) return;
    out_.add("\n");
    out_.workspace().step(depth_);
    for (size_t level = 0; level < depth_; ++level) out_.add(*json_->indent);
  }

  Writer& out_;
  const JsonStyle* json_;
  size_t depth_ = 0;
};

}  // namespace

void print(const Value& value, Writer& out) {
  if (const auto* text = value.as<Text>()) {
    out.add(*text);
  } else if (!value.is<Undefined>()) {
    Printer(out, nullptr).value(value);
  }
}

Text to_text(const Value& value, Workspace& workspace) {
  if (const auto* text = value.as<Text>()) return *text;
  Writer out(workspace);
  print(value, out);
  return out.text();
}

void print_json(const Value& value, const JsonStyle& style, Writer& out) {
  Printer(out, &style).value(value);
}

}  // namespace attn_run::jinja
