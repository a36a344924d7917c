#include "encoder_families.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "attn_run/base/error.h"
#include "family_settings.h"
#include "rope.h"

namespace attn_run {
namespace {

// What a family calls a head and the dense layer before it.
struct HeadNames {
  std::string_view transform;
  std::string_view norm;
  std::string_view head;
  std::string_view bias = "";
  Activation activation = Activation::tanh;
};

void name_head(Architecture& architecture, const HeadNames& head) {
  architecture.config.transform = head.activation;
  architecture.names.transform = head.transform;
  architecture.names.transform_norm = head.norm;
  architecture.names.head = head.head;
  architecture.names.head_bias = head.bias;
}

void set_stacks(Config& config, size_t encoder_layers, size_t decoder_layers, size_t heads,
                size_t head_size = 0) {
  set_attention(config, std::min(encoder_layers, max_layers + 1) + std::min(decoder_layers, max_layers + 1),
                heads, heads, head_size);
  for (size_t layer = 0; layer < encoder_layers; ++layer) config.attention.layers[layer].bidirectional = true;
  config.attention.narrow_heads =
      encoder_layers > 0 && config.attention.head_size == narrow_head && heads % 2 == 0;
}

void set_relative_bias(Architecture& architecture, size_t buckets, size_t reach) {
  if (buckets < 4 || reach <= buckets / 2)
    fail("a relative bias with {} buckets up to a distance of {} makes no sense", buckets, reach);
  architecture.bias_buckets = buckets;
  architecture.config.bias_reach = reach;
}

// clang-format off
constexpr TensorNames bert_names{
    .prefix = "bert.", .embedding = "embeddings.word_embeddings.", .positions = "embeddings.position_embeddings.",
    .types = "embeddings.token_type_embeddings.", .embedding_norm = "embeddings.LayerNorm.",
    .layers = "encoder.layer.", .attention_norm = "attention.output.LayerNorm.",
    .q = "attention.self.query.", .k = "attention.self.key.", .v = "attention.self.value.",
    .output = "attention.output.dense.",
    .ffn_norm = "output.LayerNorm.", .up = "intermediate.dense.", .down = "output.dense.",
    .layer_norm = true, .final_norm_optional = true};

constexpr TensorNames distilbert_names{
    .prefix = "distilbert.", .embedding = "embeddings.word_embeddings.", .positions = "embeddings.position_embeddings.",
    .embedding_norm = "embeddings.LayerNorm.", .layers = "transformer.layer.", .attention_norm = "sa_layer_norm.",
    .q = "attention.q_lin.", .k = "attention.k_lin.", .v = "attention.v_lin.", .output = "attention.out_lin.",
    .ffn_norm = "output_layer_norm.", .up = "ffn.lin1.", .down = "ffn.lin2.",
    .layer_norm = true, .final_norm_optional = true};

constexpr TensorNames mpnet_names{
    .prefix = "mpnet.", .embedding = "embeddings.word_embeddings.", .positions = "embeddings.position_embeddings.",
    .embedding_norm = "embeddings.LayerNorm.", .relative_bias = "encoder.relative_attention_bias.",
    .layers = "encoder.layer.", .attention_norm = "attention.LayerNorm.",
    .q = "attention.attn.q.", .k = "attention.attn.k.", .v = "attention.attn.v.", .output = "attention.attn.o.",
    .ffn_norm = "output.LayerNorm.", .up = "intermediate.dense.", .down = "output.dense.",
    .layer_norm = true, .final_norm_optional = true};

constexpr TensorNames t5_encoder_names{
    .embedding = "encoder.embed_tokens.", .shared_embedding = "shared.",
    .relative_bias = "encoder.block.0.layer.0.SelfAttention.relative_attention_bias.",
    .final_norm = "encoder.final_layer_norm.", .layers = "encoder.block.", .attention_norm = "layer.0.layer_norm.",
    .q = "layer.0.SelfAttention.q.", .k = "layer.0.SelfAttention.k.", .v = "layer.0.SelfAttention.v.",
    .output = "layer.0.SelfAttention.o.", .ffn_norm = "layer.1.layer_norm.",
    .gate = "layer.1.DenseReluDense.wi_0.", .up = "layer.1.DenseReluDense.wi_1.", .down = "layer.1.DenseReluDense.wo."};

constexpr TensorNames t5_decoder_names{
    .embedding = "decoder.embed_tokens.", .shared_embedding = "shared.",
    .relative_bias = "decoder.block.0.layer.0.SelfAttention.relative_attention_bias.",
    .final_norm = "decoder.final_layer_norm.", .layers = "decoder.block.", .attention_norm = "layer.0.layer_norm.",
    .q = "layer.0.SelfAttention.q.", .k = "layer.0.SelfAttention.k.", .v = "layer.0.SelfAttention.v.",
    .output = "layer.0.SelfAttention.o.", .cross_norm = "layer.1.layer_norm.",
    .cross_q = "layer.1.EncDecAttention.q.", .cross_k = "layer.1.EncDecAttention.k.",
    .cross_v = "layer.1.EncDecAttention.v.", .cross_output = "layer.1.EncDecAttention.o.",
    .ffn_norm = "layer.2.layer_norm.",
    .gate = "layer.2.DenseReluDense.wi_0.", .up = "layer.2.DenseReluDense.wi_1.", .down = "layer.2.DenseReluDense.wo."};

constexpr TensorNames bart_encoder_names{
    .prefix = "model.", .embedding = "encoder.embed_tokens.", .shared_embedding = "shared.",
    .positions = "encoder.embed_positions.", .embedding_norm = "encoder.layernorm_embedding.",
    .head_bias = "final_logits_", .layers = "encoder.layers.", .attention_norm = "self_attn_layer_norm.",
    .q = "self_attn.q_proj.", .k = "self_attn.k_proj.", .v = "self_attn.v_proj.", .output = "self_attn.out_proj.",
    .ffn_norm = "final_layer_norm.", .up = "fc1.", .down = "fc2.",
    .layer_norm = true, .final_norm_optional = true, .first_position = 2};

constexpr TensorNames torch_encoder_names{
    .prefix = "transformer.", .embedding = "source_embedding.", .shared_embedding = "embedding.",
    .final_norm = "encoder.norm.", .head = "head.", .layers = "encoder.layers.",
    .attention_norm = "norm1.", .qkv = "self_attn.in_proj_", .output = "self_attn.out_proj.",
    .ffn_norm = "norm2.", .up = "linear1.", .down = "linear2.",
    .layer_norm = true, .final_norm_optional = true};

constexpr TensorNames torch_decoder_names{
    .prefix = "transformer.", .embedding = "embedding.", .final_norm = "decoder.norm.", .head = "head.",
    .layers = "decoder.layers.", .attention_norm = "norm1.", .qkv = "self_attn.in_proj_", .output = "self_attn.out_proj.",
    .cross_norm = "norm2.", .cross_qkv = "multihead_attn.in_proj_", .cross_output = "multihead_attn.out_proj.",
    .ffn_norm = "norm3.", .up = "linear1.", .down = "linear2.",
    .layer_norm = true, .final_norm_optional = true};
// clang-format on

constexpr TensorNames bart_decoder_names = [] {
  TensorNames names = bart_encoder_names;
  names.embedding = "decoder.embed_tokens.";
  names.positions = "decoder.embed_positions.";
  names.embedding_norm = "decoder.layernorm_embedding.";
  names.layers = "decoder.layers.";
  names.cross_norm = "encoder_attn_layer_norm.";
  names.cross_q = "encoder_attn.q_proj.";
  names.cross_k = "encoder_attn.k_proj.";
  names.cross_v = "encoder_attn.v_proj.";
  names.cross_output = "encoder_attn.out_proj.";
  return names;
}();

constexpr std::string_view other_heads[] = {"pooler.", "cls.",        "lm_head.",
                                            "vocab_",  "classifier.", "qa_outputs."};

// BERT and its relatives, but for their sizes. Without labels, the masked-word head is used if it was saved.
Architecture read_encoder(const JsonObject& settings, const TensorNames& names, const HeadNames& masked,
                          const HeadNames& classifier) {
  settings.allow_only("is_decoder", false);
  settings.allow_only("add_cross_attention", false);
  settings.allow_only("position_embedding_type", "absolute");
  Architecture architecture{.config = {},
                            .names = names,
                            .tied = settings.get("tie_word_embeddings", true),
                            .ignored = other_heads};
  Config& config = architecture.config;
  config.vocabulary = settings.need<size_t>("vocab_size");
  config.context = settings.get<size_t>("max_position_embeddings", 512);
  config.wiring = Wiring::norm_last;
  config.norm_epsilon = static_cast<float>(settings.get("layer_norm_eps", 1e-12));
  name_head(architecture, read_labels(settings, config) ? classifier : masked);
  return architecture;
}

void read_bert_sizes(const JsonObject& settings, Config& config) {
  config.width = settings.get<size_t>("hidden_size", 768);
  config.ffn_width = settings.get<size_t>("intermediate_size", 3072);
  config.activation = read_activation(settings, "hidden_act", "gelu");
  set_stacks(config, settings.get<size_t>("num_hidden_layers", 12), 0,
             settings.get<size_t>("num_attention_heads", 12));
}

Architecture read_bert(const JsonObject& settings) {
  const HeadNames masked{"cls.predictions.transform.dense.", "cls.predictions.transform.LayerNorm.",
                         "cls.predictions.decoder.", "cls.predictions.",
                         read_activation(settings, "hidden_act", "gelu")};
  Architecture architecture =
      read_encoder(settings, bert_names, masked, {"pooler.dense.", "", "classifier."});
  read_bert_sizes(settings, architecture.config);
  architecture.config.token_types = settings.get<size_t>("type_vocab_size", 2);
  return architecture;
}

constexpr HeadNames roberta_masked{"lm_head.dense.", "lm_head.layer_norm.", "lm_head.decoder.", "lm_head.",
                                   Activation::gelu_erf};
constexpr HeadNames roberta_classifier{"classifier.dense.", "", "classifier.out_proj."};

// The table of positions is used from the row that has the padding token's id.
Architecture read_like_roberta(const JsonObject& settings, TensorNames names, size_t padding_token) {
  names.first_position = padding_token;
  Architecture architecture = read_encoder(settings, names, roberta_masked, roberta_classifier);
  Config& config = architecture.config;
  read_bert_sizes(settings, config);
  config.padding_token = padding_token;
  config.context = config.context > padding_token ? config.context - padding_token - 1 : 0;
  return architecture;
}

Architecture read_roberta(const JsonObject& settings) {
  TensorNames names = bert_names;
  names.prefix = "roberta.";
  Architecture architecture = read_like_roberta(settings, names, settings.get<size_t>("pad_token_id", 1));
  architecture.config.token_types = settings.get<size_t>("type_vocab_size", 2);
  return architecture;
}

Architecture read_mpnet(const JsonObject& settings) {
  Architecture architecture = read_like_roberta(settings, mpnet_names, 1);
  settings.allow_only("relative_attention_num_buckets", 32);
  set_relative_bias(architecture, 32, 128);
  return architecture;
}

Architecture read_distilbert(const JsonObject& settings) {
  const Activation activation = read_activation(settings, "activation", "gelu");
  Architecture architecture =
      read_encoder(settings, distilbert_names,
                   {"vocab_transform.", "vocab_layer_norm.", "vocab_projector.", "", activation},
                   {"pre_classifier.", "", "classifier.", "", Activation::relu});
  Config& config = architecture.config;
  config.width = settings.get<size_t>("dim", 768);
  config.ffn_width = settings.get<size_t>("hidden_dim", 3072);
  config.activation = activation;
  config.norm_epsilon = 1e-12F;
  set_stacks(config, settings.get<size_t>("n_layers", 6), 0, settings.get<size_t>("n_heads", 12));
  return architecture;
}

// Other heads would read a text in ways of their own.
void allow_only_generation(const JsonObject& settings) {
  const std::string name = class_name(settings);
  if (name.find("For") != std::string::npos && !name.ends_with("ForConditionalGeneration"))
    settings.refuse("architectures", "an encoder-decoder that generates text (ForConditionalGeneration)");
}

Architecture read_t5(const JsonObject& settings) {
  // Its positions have no end, and it was trained on 512.
  constexpr size_t longest = 4096;
  static constexpr std::string_view spare[] = {"shared.", "EncDecAttention.relative_attention_bias."};
  allow_only_generation(settings);
  Architecture architecture{.config = {},
                            .names = t5_decoder_names,
                            .tied = true,
                            .source_names = t5_encoder_names,
                            .ignored = spare};
  Config& config = architecture.config;
  config.vocabulary = settings.get<size_t>("vocab_size", 32128);
  config.context = std::max(longest, settings.get("n_positions", longest));
  config.width = settings.get<size_t>("d_model", 512);
  config.ffn_width = settings.get<size_t>("d_ff", 2048);
  config.norm_epsilon = static_cast<float>(settings.get("layer_norm_epsilon", 1e-6));
  config.positions = Positions::none;
  set_relative_bias(architecture, settings.get<size_t>("relative_attention_num_buckets", 32),
                    settings.get<size_t>("relative_attention_max_distance", 128));

  const auto ffn = settings.get<std::string>("feed_forward_proj", "relu");
  config.gated = settings.get("is_gated_act", ffn.starts_with("gated-"));
  config.activation = read_activation(settings, "dense_act_fn",
                                      ffn == "gated-gelu" ? "gelu_new" : ffn.substr(ffn.rfind('-') + 1));
  if (!config.gated) {
    architecture.source_names.up = "layer.1.DenseReluDense.wi.";
    architecture.names.up = "layer.2.DenseReluDense.wi.";
  }

  const auto layers = settings.get<size_t>("num_layers", 6);
  const bool is_encoder = class_name(settings) == "T5EncoderModel";
  set_stacks(config, layers, is_encoder ? 0 : settings.get("num_decoder_layers", layers),
             settings.get<size_t>("num_heads", 8), settings.get<size_t>("d_kv", 64));
  config.attention.scale = 1;
  if (is_encoder) {
    config.head = Head::none;
    architecture.names = architecture.source_names;
  } else if (settings.get("scale_decoder_outputs", settings.get("tie_word_embeddings", true))) {
    architecture.logit_scale = inverse_root(static_cast<double>(config.width));
  }
  return architecture;
}

// Of a size that both stacks must have alike.
size_t read_of_both(const JsonObject& settings, const std::string& key, size_t fallback) {
  const size_t size = settings.get("encoder_" + key, fallback);
  if (settings.get("decoder_" + key, fallback) != size)
    settings.refuse("decoder_" + key, "the same as encoder_" + key);
  return size;
}

Architecture read_bart(const JsonObject& settings) {
  static constexpr std::string_view spare[] = {"shared."};
  allow_only_generation(settings);
  Architecture architecture{.config = {},
                            .names = bart_decoder_names,
                            .tied = settings.get("tie_word_embeddings", true),
                            .source_names = bart_encoder_names,
                            .ignored = spare};
  Config& config = architecture.config;
  config.vocabulary = settings.get<size_t>("vocab_size", 50265);
  config.context = settings.get<size_t>("max_position_embeddings", 1024);
  config.width = settings.get<size_t>("d_model", 1024);
  config.ffn_width = read_of_both(settings, "ffn_dim", 4096);
  config.wiring = Wiring::norm_last;
  config.norm_epsilon = 1e-5F;
  config.activation = read_activation(settings, "activation_function", "gelu");
  if (settings.get("scale_embedding", false))
    config.embedding_scale = std::sqrt(static_cast<float>(config.width));
  set_stacks(config, settings.get<size_t>("encoder_layers", 12), settings.get<size_t>("decoder_layers", 12),
             read_of_both(settings, "attention_heads", 16));
  return architecture;
}

// "Attention Is All You Need", as PyTorch's nn.Transformer; or with num_layers its decoder alone, as an
// nn.TransformerEncoder under a causal mask.
Architecture read_torch_transformer(const JsonObject& settings) {
  // People write this config by hand, and the weights would not show that a key was misspelt.
  constexpr std::string_view keys[] = {"model_type",
                                       "vocab_size",
                                       "max_len",
                                       "d_model",
                                       "nhead",
                                       "dim_feedforward",
                                       "num_layers",
                                       "num_encoder_layers",
                                       "num_decoder_layers",
                                       "norm_first",
                                       "activation",
                                       "layer_norm_eps",
                                       "tie_word_embeddings",
                                       "bos_token_id",
                                       "eos_token_id",
                                       "pad_token_id",
                                       "decoder_start_token_id",
                                       "dropout",
                                       "batch_first"};
  settings.allow_keys(keys);
  Architecture architecture{.config = {},
                            .names = torch_decoder_names,
                            .tied = settings.get("tie_word_embeddings", true),
                            .source_names = torch_encoder_names};
  Config& config = architecture.config;
  config.vocabulary = settings.need<size_t>("vocab_size");
  config.context = settings.need<size_t>("max_len");
  config.width = settings.need<size_t>("d_model");
  config.ffn_width = settings.get<size_t>("dim_feedforward", 2048);
  config.norm_epsilon = static_cast<float>(settings.get("layer_norm_eps", 1e-5));
  config.activation = read_activation(settings, "activation", "relu");
  config.wiring = settings.get("norm_first", false) ? Wiring::norm_first : Wiring::norm_last;
  config.embedding_scale = std::sqrt(static_cast<float>(config.width));
  config.positions = Positions::sinusoidal;
  config.frequencies = {plain_frequencies(1e4, config.width)};
  const auto heads = settings.need<size_t>("nhead");
  if (settings.mentions("num_encoder_layers") || settings.mentions("num_decoder_layers")) {
    if (settings.mentions("num_layers"))
      fail("give num_layers for a decoder alone, or num_encoder_layers and num_decoder_layers, but not both");
    set_stacks(config, settings.need<size_t>("num_encoder_layers"),
               settings.need<size_t>("num_decoder_layers"), heads);
    if (!config.is_encoder_decoder())
      fail("num_encoder_layers and num_decoder_layers must both be at least 1");
  } else {
    set_stacks(config, 0, settings.need<size_t>("num_layers"), heads);
    architecture.names = std::exchange(architecture.source_names, {});
    architecture.names.embedding = "embedding.";
  }
  return architecture;
}

}  // namespace

constinit const std::array<EncoderFamily, 8> encoder_families{{
    {"bert", read_bert},
    {"distilbert", read_distilbert},
    {"roberta", read_roberta},
    {"xlm-roberta", read_roberta},
    {"mpnet", read_mpnet},
    {"t5", read_t5},
    {"bart", read_bart},
    {"torch_transformer", read_torch_transformer},
}};

}  // namespace attn_run
