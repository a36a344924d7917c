// A step yields a few rows of every tensor, but the file wants each tensor whole, after a header with lengths
// that are known only at the end. So rows go to a sparse, nameless spool file with room for the longest text,
// and are copied from there. Memory holds one site of one step.
#include "attn_run/report/activations.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "attn_run/base/error.h"
#include "attn_run/base/utf8.h"
#include "attn_run/formats/safetensors.h"

namespace attn_run {
namespace {

// The decoder norms only the rows that want logits, so the dump norms the stream itself.
bool takes(const Tap& tap, Site site, size_t layer) {
  return tap.layer == layer && site == (tap.site == Site::head_input ? Site::final_resid : tap.site);
}

void seek(const Descriptor& file, uint64_t offset) {
  if (lseek(file.number(), static_cast<off_t>(offset), SEEK_SET) < 0)
    fail_system("cannot write", file.name());
}

}  // namespace

ActivationDump::ActivationDump(const Model& model, const Kernels& kernels, std::vector<Tap> taps,
                               Lengths most, const std::filesystem::path& path, uint64_t max_bytes)
    : model_(model), kernels_(kernels), path_(path) {
  uint64_t bytes = 0;
  for (Tap& tap : taps) {
    const size_t rows = tap.of_source ? most.source : most.tokens;
    bytes += slots_.emplace_back(Slot{std::move(tap), rows, bytes}).bytes(rows);
  }
  if (bytes > max_bytes) {
    fail_usage(
        "the activations of {} tokens could take {}, and `max_dump_size` is {}.\nPick fewer `sites` or "
        "layers, "
        "such as resid.5, lower `max_tokens`, or raise the limit.",
        with_commas(most.tokens + most.source), format_size(bytes), format_size(max_bytes));
  }
  file_.emplace(path);
  // Beside the file, since the temporary folder may be in memory.
  const auto folder = is_written_directly(path) ? std::filesystem::temp_directory_path() : path.parent_path();
  const auto name = folder / fmt::format(".attn-run-{}-{:08x}.rows", getpid(), std::random_device()());
  spool_.emplace(name, O_RDWR | O_CREAT | O_EXCL, path.string());
  std::filesystem::remove(name);
}

bool ActivationDump::wants(Site site, size_t layer) const {
  return std::ranges::any_of(slots_, [&](const Slot& slot) { return takes(slot.tap, site, layer); });
}

void ActivationDump::visit(Site site, size_t layer, std::span<const Row> rows, Rows values) {
  for (Slot& slot : slots_) {
    if (!takes(slot.tap, site, layer)) continue;
    const Stack stack = slot.tap.of_source ? Stack::encoder : model_.config().last_stack();
    const Norm& norm = model_.weights.ends_of(stack).final_norm;
    if (slot.tap.site != Site::head_input || !norm) {
      keep(slot, rows.front().position, values);
      continue;
    }
    const Buffer memory(values.rows * values.columns * sizeof(float));
    const Rows normed{memory.as<float>().data(), values.rows, values.columns};
    kernels_.normalize(norm, values, normed);
    keep(slot, rows.front().position, normed);
  }
}

// Rows of a draft that is refused are later overwritten, or lie past the end.
void ActivationDump::keep(Slot& slot, size_t position, ConstRows values) {
  const size_t count = std::min(values.rows, slot.most_rows - std::min(position, slot.most_rows));
  std::vector<float> plain(count * slot.tap.columns());
  slot.tap.gather(values.slice({0, count}), plain);
  seek(*spool_, slot.start + slot.bytes(position));
  spool_->write_unescaped({reinterpret_cast<const char*>(plain.data()), slot.bytes(count)});
  if (position <= slot.rows) slot.rows = std::max(slot.rows, position + count);
}

uint64_t ActivationDump::commit(std::span<const TokenId> tokens, std::span<const TokenId> source,
                                size_t prompt_tokens) {
  Metadata metadata{{"model", show_stray_bytes(model_.name)},
                    {"precision", model_.precision},
                    {"prompt_tokens", std::to_string(prompt_tokens)}};
  for (const auto& [prefix, ids] : {std::pair{std::string(), tokens}, {"source_", source}}) {
    if (ids.empty()) continue;
    metadata[prefix + "token_ids"] = Json(std::vector(ids.begin(), ids.end())).dump();
    metadata[prefix + "tokens"] = Json(model_.tokenizer.transcribe(ids).tokens).dump();
  }
  Tensors tensors;
  std::map<std::string, const Slot*> in_order;
  for (Slot& slot : slots_) {
    const std::string name = fmt::format("{}.{}", slot.tap.name, slot.tap.number);
    const size_t rows = slot.tap.of_source ? source.size() : tokens.size();
    if (slot.rows < rows) fail("the model computed {} for only {} of {} tokens", name, slot.rows, rows);
    slot.rows = rows;
    tensors[name] = {DType::f32, {rows, slot.tap.columns()}};
    in_order[name] = &slot;
  }
  write_safetensors_header(*file_, tensors, metadata);
  for (const auto& [name, slot] : in_order) copy_out(*slot);
  file_->commit();
  return file_->size();
}

void ActivationDump::copy_out(const Slot& slot) {
  constexpr uint64_t chunk = 1 << 20;
  uint64_t left = slot.bytes(slot.rows);
  std::vector<char> buffer(std::min(chunk, left));
  seek(*spool_, slot.start);
  while (left > 0) {
    const size_t count = spool_->read(std::span(buffer).first(std::min(chunk, left)));
    if (count == 0) fail("cannot write {}: its temporary file was cut short", spool_->name());
    file_->write({buffer.data(), count});
    left -= count;
  }
  // Gives the disk back as it goes, where the file system can.
  fallocate(spool_->number(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(slot.start),
            static_cast<off_t>(slot.bytes(slot.rows)));
}

}  // namespace attn_run
