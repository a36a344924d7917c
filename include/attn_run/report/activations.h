// A sequence's activations, as a safetensors file with a tensor SITE.LAYER of [tokens, columns] each.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "attn_run/base/output_file.h"
#include "attn_run/inspect/sites.h"
#include "attn_run/model/model.h"

namespace attn_run {

// A sequence's reader. The model must outlive it.
class ActivationDump final : public Hook {
 public:
  // The most that the text may have, and those of an encoder-decoder's source.
  struct Lengths {
    size_t tokens = 0;
    size_t source = 0;
  };

  // An Error if the file cannot be written, or could pass `max_bytes`.
  ActivationDump(const Model& model, const Kernels& kernels, std::vector<Tap> taps, Lengths most,
                 const std::filesystem::path& path, uint64_t max_bytes);

  const std::filesystem::path& path() const { return path_; }

  bool wants(Site site, size_t layer) const override;
  bool wants_every_row() const override { return true; }
  void visit(Site site, size_t layer, std::span<const Row> rows, Rows values) override;

  // Once the sequence is finished. Only then does the file appear. Returns its size.
  uint64_t commit(std::span<const TokenId> tokens, std::span<const TokenId> source, size_t prompt_tokens);

 private:
  struct Slot {
    Tap tap;
    size_t most_rows = 0;
    uint64_t start = 0;  // in the spool
    size_t rows = 0;     // that have been seen

    uint64_t bytes(size_t count) const { return count * tap.columns() * sizeof(float); }
  };

  void keep(Slot& slot, size_t position, ConstRows values);
  void copy_out(const Slot& slot);

  const Model& model_;
  const Kernels& kernels_;
  std::filesystem::path path_;
  std::vector<Slot> slots_;
  std::optional<OutputFile> file_;
  std::optional<Descriptor> spool_;
};

}  // namespace attn_run
