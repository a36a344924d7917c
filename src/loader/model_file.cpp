#include "model_file.h"

#include <spdlog/fmt/ranges.h>

#include <array>
#include <charconv>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/team.h"
#include "attn_run/base/utf8.h"
#include "attn_run/loader/pipeline.h"
#include "defaults.h"
#include "description.h"
#include "pipeline_files.h"

namespace attn_run {
namespace {

constexpr std::string_view format_name = "attn-run/model";
constexpr std::string_view format_version = "1";
constexpr std::string_view tokenizer_tensor = "tokenizer";

Description describe(const Model& model) {
  Description description{model.config(), model.defaults, model.prompts.format(), model.precision};
  // Why a decoder's files could not be read is not stored: it names paths.
  if (!model.pipeline.empty() && !parse_json(model.pipeline).contains("fault"))
    description.pipeline = model.pipeline;
  for (const auto& [name, tensor] : model.weights.store.tensors()) {
    if (!tensor.format.empty()) description.formats[name] = tensor.format;
  }
  return description;
}

// A file that names no formats has only the first two, which their types tell apart.
void label_formats(Tensors& tensors, const Description& description) {
  for (auto& [name, tensor] : tensors) {
    if (const auto found = description.formats.find(name); found != description.formats.end()) {
      tensor.format = printable(found->second);
    } else if (description.formats.empty() && name.ends_with(".panels") && !is_float(tensor.type)) {
      tensor.format = tensor.type == DType::i8 ? "q8" : "q4";
    }
  }
}

Tensors all_tensors(const Model& model) {
  Tensors tensors = model.weights.store.tensors();
  const Bytes tables = model.tokenizer.tables();
  tensors[std::string(tokenizer_tensor)] = {DType::u8, {tables.size()}, tables};
  // Tensors lie end to end in the order of their names, and only this one's size is not round.
  static constexpr std::array<std::byte, 64> zeros{};
  const size_t gap = round_up(tables.size(), zeros.size()) - tables.size();
  if (gap > 0 && tensors.rbegin()->first != tokenizer_tensor)
    tensors[std::string(tokenizer_tensor) + ".padding"] = {DType::u8, {gap}, Bytes(zeros).first(gap)};
  return tensors;
}

// A model's hash is the end of a chain: the hash of its description seeds that of its first tensor, and so
// on.
uint64_t next_link(uint64_t link, const Tensors::value_type& tensor) {
  return hash_bytes(tensor.second.bytes, hash_text(tensor.first, link));
}

// The link before each tensor, and the end.
std::vector<uint64_t> hash_chain(std::string_view description, const Tensors& tensors) {
  std::vector<uint64_t> links{hash_text(description)};
  for (const auto& tensor : tensors) links.push_back(next_link(links.back(), tensor));
  return links;
}

std::string in_hex(std::span<const uint64_t> hashes) { return fmt::format("{:016x}", fmt::join(hashes, "")); }

// Following the chain is serial. Where the file records the links too, each is checked on its own.
bool is_intact(const Tensors& tensors, Metadata& metadata, size_t threads) {
  constexpr size_t digits = 16;
  const std::string recorded = metadata["links"] + metadata["hash"];
  if (recorded.size() != digits * (tensors.size() + 1)) {
    return in_hex(std::array{hash_chain(metadata["model"], tensors).back()}) == metadata["hash"];
  }
  std::vector<uint64_t> links(tensors.size() + 1, hash_text(metadata["model"]));
  std::vector<const Tensors::value_type*> in_order;
  for (const auto& tensor : tensors) in_order.push_back(&tensor);
  parallel_for(threads, in_order.size(), [&](size_t i) {
    uint64_t before = 0;
    std::from_chars(&recorded[i * digits], &recorded[(i + 1) * digits], before, 16);
    links[i + 1] = next_link(before, *in_order[i]);
  });
  return in_hex(links) == recorded;
}

template <class Number, class... Base>
std::optional<Number> number_in(const Metadata& metadata, std::string_view key, Base... base) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  Number number{};
  const std::string& text = found->second;
  if (std::from_chars(text.data(), text.data() + text.size(), number, base...).ec != std::errc())
    fail("its {} is not a number", key);
  return number;
}

}  // namespace

bool is_model_file(const Safetensors& file) {
  const auto format = file.metadata.find("format");
  return format != file.metadata.end() && format->second == format_name;
}

Model read_model_file(Safetensors opened, const LoadOptions& options) {
  const auto file = std::make_shared<Safetensors>(std::move(opened));
  Metadata& metadata = file->metadata;
  if (metadata["version"] != format_version) {
    fail(
        "its format is version {}, but this attn-run reads version {}. Convert the model again, or upgrade "
        "attn-run.",
        printable(metadata["version"]), format_version);
  }
  if (options.verify && !is_intact(file->tensors, metadata, options.compute.threads)) {
    fail(
        "the file is damaged: its content does not have the hash that it records. Copy or convert it again.");
  }
  Description description = read_description(metadata["model"]);
  label_formats(file->tensors, description);
  description.config.family = printable(description.config.family);

  const auto tables = file->tensors.extract(std::string(tokenizer_tensor));
  if (!tables || reinterpret_cast<uintptr_t>(tables.mapped().bytes.data()) % 64 != 0)
    fail("its tokenizer is missing or not aligned");
  const Tokenizer tokenizer = Tokenizer::from_tables(tables.mapped().bytes, file);
  const size_t vocabulary = description.config.vocabulary;
  description.format.has_encoder = description.config.has(Stack::encoder);
  settle_defaults(description.defaults, tokenizer, description.format, vocabulary);
  TensorStore store(std::move(file->tensors), std::shared_ptr<const MappedFile>(file, &file->file));
  return {.weights = Weights(description.config, std::move(store)),
          .tokenizer = tokenizer,
          .prompts = PromptBuilder(tokenizer, description.format, vocabulary),
          .defaults = description.defaults,
          .precision = printable(description.precision),
          .pipeline = description.pipeline,
          .source = printable(metadata["source"]),
          .kl = number_in<double>(metadata, "kl"),
          .cosine = number_in<double>(metadata, "cosine"),
          .correlation = number_in<double>(metadata, "correlation"),
          .stored_hash = number_in<uint64_t>(metadata, "hash", 16)};
}

void save_model(const Model& model, OutputFile& out) {
  const std::string description = write_description(describe(model));
  const Tensors tensors = all_tensors(model);
  const std::vector<uint64_t> links = hash_chain(description, tensors);
  Metadata metadata{{"format", std::string(format_name)},
                    {"version", std::string(format_version)},
                    {"model", description},
                    {"hash", in_hex(std::span(links).last(1))},
                    {"links", in_hex(std::span(links).first(tensors.size()))},
                    {"source", show_stray_bytes(model.source)}};
  if (model.kl) metadata["kl"] = fmt::format("{:.3g}", *model.kl);
  if (model.cosine) metadata["cosine"] = fmt::format("{:.6f}", *model.cosine);
  if (model.correlation) metadata["correlation"] = fmt::format("{:.6f}", *model.correlation);
  write_safetensors(out, tensors, metadata);
  model.weights.store.check_unchanged();
}

uint64_t content_hash(const Model& model) {
  Description description = describe(model);
  // Release 0.1 read neither, and most results depend on neither. A batch marks the requests that do.
  description.format.tool_template.clear();
  if (model.defaults.top_k_is_assumed) description.defaults.top_k = 0;
  Tensors tensors = all_tensors(model);
  if (writes_text(model.config())) {
    description.pipeline.clear();
    std::erase_if(tensors, [](const auto& tensor) { return tensor.first.starts_with(module_prefix); });
  }
  return hash_chain(write_description(std::move(description)), tensors).back();
}

}  // namespace attn_run
