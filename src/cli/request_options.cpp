#include "request_options.h"

#include <nlohmann/json.hpp>
#include <random>

#include "attn_run/base/error.h"
#include "attn_run/base/exact_json.h"
#include "attn_run/base/input_file.h"
#include "attn_run/base/utf8.h"
#include "attn_run/jinja/template.h"
#include "command.h"
#include "terminal.h"

namespace attn_run {
namespace {

bool is_inline_json(const std::string& argument) {
  const size_t first = argument.find_first_not_of(" \t\r\n");
  std::error_code error;
  return first != std::string::npos && argument[first] == '{' && !std::filesystem::exists(argument, error);
}

}  // namespace

void PromptSource::declare_text(Options& options, std::string_view help) {
  options.value("-p,--prompt", "TEXT", help, [this](const std::string& text) {
    check_utf8(text);
    text_ = without_bom(text);
  });
  options.input("-f,--prompt-file", "The same from a file; with -p, it follows after a blank line", file_);
}

void PromptSource::declare_ids(Options& options) {
  options.value("--prompt-ids", "1,2,3", "The prompt as token ids",
                [this](const std::string& text) { ids_ = parse_token_ids(text); });
}

void PromptSource::declare_messages(Options& options, std::string_view help) {
  options.input("--messages", help, messages_);
}

std::string PromptSource::read_file(const std::string& path) const {
  const std::string content = read_text(path, max_request_bytes);
  return reading_ == Reading::exact ? content : jinja::with_plain_newlines(content);
}

std::optional<std::string> PromptSource::text() const {
  if (!file_) return text_;
  const std::string content = read_file(*file_);
  if (reading_ == Reading::prompt && content.find_first_not_of(" \t\n") == std::string::npos)
    fail("{} is empty, but should hold the prompt. Was it saved?", input_name(*file_));
  return text_ ? *text_ + "\n\n" + content : content;
}

void PromptSource::read_messages(PromptSpec& spec) const {
  if (!messages_) return;
  const std::string conversation = read_text(*messages_, max_request_bytes);
  in_context(input_name(*messages_), [&] { set_conversation(spec, parse_exact_json(conversation)); });
}

void PromptSource::read_into(PromptSpec& spec) const {
  if ((text_ || file_ ? 1 : 0) + (ids_ ? 1 : 0) + (messages_ ? 1 : 0) > 1) {
    fail_usage("there is more than one prompt. Give text (-p, -f), or --prompt-ids, or --messages.");
  }
  if (ids_) {
    spec.content = *ids_;
  } else if (messages_) {
    read_messages(spec);
  } else if (const auto content = text()) {
    spec.content = *content;
  } else {
    if (is_terminal(Stream::in)) throw NeedsHelp();
    std::string piped = read_file("-");
    if (piped.empty()) fail_usage("there is no prompt. Give one with -p TEXT, -f FILE or on stdin.");
    spec.content = std::move(piped);
  }
}

void declare_bos(Options& options, std::optional<bool>& bos) {
  options.flag("--bos", "Start with the BOS token", [&bos] { bos = true; });
  options.flag("--no-bos", "Start without it", [&bos] {
    if (bos) fail("it contradicts --bos");
    bos = false;
  });
}

void RequestOptions::declare_form(Options& options) {
  for (const RequestField& field : request_fields()) {
    if (field.name == "bos") declare_bos(options, request_.prompt.bos);
    if (field.name == "raw" || field.name == "think" || field.name == "date" || field.name == "allow_special")
      declare_field(options, field);
  }
}

void RequestOptions::declare(Options& options) {
  declare_form(options);
  for (const RequestField& field : request_fields()) {
    if (field.name == "max_tokens") options.group("Generation");
    if (field.name == "beams") options.group("Beam search (by default as the model suggests, or else off)");
    if (field.name == "samples") options.group("Sampling (by default as the model suggests, or else greedy)");
    if (field.in_json || field.name == "draft") declare_field(options, field);
  }
}

void RequestOptions::declare_field(Options& options, const RequestField& field) {
  std::string flags = field.takes == RequestField::Takes::negation
                          ? spell_name(fmt::format("no_{}", field.name))
                          : spell_name(field.name);
  if (field.name == "max_tokens") flags = "-n," + flags;
  if (field.name == "temperature") flags += ",--temp";
  if (field.name == "repetition_penalty") flags += ",--repeat-penalty";
  options.repeatable(flags, field.value_name, field.help, [this, &field, &options](const auto& values) {
    if (field.name == "seed" && values.back() == "random") {
      std::random_device device;
      request_.seed = derive_seed(device(), device());
      drew_seed_ = true;
      return;
    }
    switch (field.takes) {
      case RequestField::Takes::nothing: return field.set(request_, true);
      case RequestField::Takes::negation: return field.set(request_, false);
      case RequestField::Takes::value: return field.set(request_, values.back());
      case RequestField::Takes::values: return field.set(request_, values);
      case RequestField::Takes::json_file:
        if (is_inline_json(values.back())) return field.set(request_, values.back());
        json_files_.emplace_back(&field, options.inputs.emplace_back(values.back()));
    }
  });
}

Request RequestOptions::request() const {
  Request request = request_;
  for (const auto& [field, file] : json_files_) field->set(request, read_json(file));
  return request;
}

}  // namespace attn_run
