#include "checkpoint.h"

#include "layer_parts.h"
#include "packer.h"
#include "panels.h"
#include "relative_bias.h"

namespace attn_run {
namespace {

// What lies around the layers: embeddings, positions, outer norms and the head.
class ModelParts {
 public:
  ModelParts(const Architecture& architecture, const Checkpoint& checkpoint, const LoadOptions& options)
      : architecture_(architecture),
        config_(architecture.config),
        names_(architecture.names),
        packer_(config_, names_, checkpoint, options) {}

  Weights pack() {
    add_vocabulary();
    if (config_.transform != Activation::none) add_transform();
    if (config_.token_types != 0) packer_.add_table("types", names_.types, config_.token_types);
    add_stack(config_.last_stack(), "", architecture_.logit_scale);
    if (config_.is_encoder_decoder()) {
      names_ = architecture_.source_names;
      add_stack(Stack::encoder, std::string(source_prefix), 1);
    }
    return packer_.weights(architecture_.ignored);
  }

 private:
  // The name that a stack's embedding has in this checkpoint.
  std::string_view embedding_of(const TensorNames& names) const {
    for (const std::string_view name :
         {names.embedding, names.shared_embedding, architecture_.names.embedding,
          architecture_.source_names.embedding}) {
      if (packer_.find(name, "weight") != nullptr) return name;
    }
    return names.embedding;
  }

  void add_vocabulary() {
    const std::string_view head =
        packer_.find(names_.other_head, "weight") != nullptr ? names_.other_head : names_.head;
    const std::string_view bias_name =
        packer_.find(names_.head_bias, "bias") != nullptr ? names_.head_bias : head;
    const std::string_view embedding = embedding_of(names_);
    const bool has_head = packer_.find(head, "weight") != nullptr;
    const bool may_tie = architecture_.tied && config_.head == Head::tokens;
    // An encoder that was saved for its states keeps the config that it was trained with.
    if (config_.head == Head::tokens && !names_.transform.empty() &&
        packer_.find(names_.transform, "weight") == nullptr)
      config_.head = Head::none;
    if (config_.head == Head::none) {
      config_.transform = Activation::none;
      packer_.add_table("embedding", embedding, config_.vocabulary);
    } else if (may_tie &&
               (!has_head || packer_.find(embedding, "weight") == nullptr || same_values(head, embedding))) {
      packer_.add_table("head", has_head ? head : embedding, config_.vocabulary, bias_name);
    } else {
      packer_.add_table("head", head, config_.outputs(), bias_name);
      packer_.add_table("embedding", embedding, config_.vocabulary);
    }
    if (!config_.is_encoder_decoder()) return;
    const std::string_view source = embedding_of(architecture_.source_names);
    if (packer_.find(source, "weight") != nullptr && source != embedding && !same_values(source, embedding))
      packer_.add_table(std::string(source_prefix) + "embedding", source, config_.vocabulary);
  }

  void add_transform() {
    packer_.add_table("transform", names_.transform, config_.width, names_.transform);
    if (!names_.transform_norm.empty())
      packer_.add_norm("transform_norm", names_.transform_norm, config_.width);
  }

  void add_stack(Stack stack, const std::string& prefix, float output_scale) {
    if (config_.positions == Positions::learned) {
      const size_t count = config_.learned_positions();
      const Source& table =
          packer_.need(names_.positions, "weight", {names_.first_position + count, config_.width});
      packer_.take({&table, {}}, names_.first_position, count);
      packer_.finish(prefix + "positions", config_.width, false);
    }
    if (!names_.embedding_norm.empty())
      packer_.add_norm(prefix + "embedding_norm", names_.embedding_norm, config_.width);
    if (!names_.final_norm_optional || packer_.find(names_.final_norm, "weight") != nullptr)
      packer_.add_norm(prefix + "final_norm", names_.final_norm, config_.width, output_scale);
    if (config_.bias_reach != 0) {
      const Source& buckets =
          packer_.need(names_.relative_bias, "weight", {architecture_.bias_buckets, config_.attention.heads});
      const std::vector<float> table = bias_by_distance(buckets, config_.bias_reach, stack);
      packer_.add_floats(prefix + "relative_bias", table, table.size());
    }
    add_layers(packer_, config_, names_, config_.layers_of(stack));
  }

  bool same_values(std::string_view a, std::string_view b) {
    const Source& first = packer_.need(a, "weight", {config_.vocabulary, config_.width});
    return have_same_values(first, packer_.need(b, "weight", first.shape));
  }

  const Architecture& architecture_;
  Config config_;
  TensorNames names_;  // of the stack in hand
  Packer packer_;
};

}  // namespace

Source stored_source(const Tensor& tensor, size_t row_bytes, const std::shared_ptr<const MappedFile>& file) {
  const Bytes bytes = tensor.bytes;
  return {tensor.type, tensor.shape, [=](size_t row, float* /*scratch*/) { return &bytes[row * row_bytes]; },
          [=](Range rows) {
            file->check_unchanged();
            file->release(bytes.subspan(rows.begin * row_bytes, rows.size() * row_bytes));
          }};
}

Weights pack_weights(const Architecture& architecture, const Checkpoint& checkpoint,
                     const LoadOptions& options) {
  check_config(architecture.config);
  return ModelParts(architecture, checkpoint, options).pack();
}

}  // namespace attn_run
