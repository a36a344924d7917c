// Model files. An input holds no weights, which would soak up the mutations: a fixture's are added to it.
#include <cstring>

#include "attn_run/attention/page_tables.h"
#include "attn_run/base/input_file.h"
#include "attn_run/formats/gguf.h"
#include "attn_run/formats/safetensors.h"
#include "loader/adapter_folder.h"
#include "loader/gguf_copy.h"
#include "loader/model_copy.h"
#include "parsers.h"

namespace attn_run::test {
namespace {

// The tokens are the source, and the target too if there is a decoder.
void run_stacks(const Weights& weights, const Tokens& tokens) {
  const auto length = static_cast<uint32_t>(tokens.size());
  const PageTables pages(2, length);
  Decoder decoder(weights, {}, pages.total_pages());
  for (const Stack stack : {Stack::encoder, Stack::decoder}) {
    std::vector<Row> rows;
    for (uint32_t at = 0; at < length; ++at)
      rows.push_back(
          {0, at, tokens[at], true, pages.of(stack == Stack::encoder ? 0 : 1), length, pages.of(0)});
    if (weights.config.has(stack)) decoder.run({.rows = rows, .stack = stack});
  }
}

void load_and_run(const std::string& name, const std::optional<std::string>& adapter = std::nullopt) {
  const Model model = load_model(name, {.verify = false, .adapter = adapter});
  Tokens tokens = model.prompts.build({.content = "Hi, the 42 é"}).ids;
  model.tokenizer.transcribe(tokens);
  tokens.resize(std::min<size_t>(2, model.config().context));
  if (model.config().has(Stack::encoder)) return run_stacks(model.weights, tokens);
  logits(model.weights, tokens);
}

std::string safetensors_file(std::string header, std::string_view data) {
  header.resize(round_up(header.size() + 8, 64) - 8, ' ');
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), 8) + header + std::string(data);
}

}  // namespace

Parser safetensors_parser() {
  const auto feed = [](std::string_view input) {
    const TempFolder folder;
    const Safetensors opened = open_safetensors(folder.write("file", input));
    const Bytes file = opened.file.bytes();
    // AddressSanitizer does not watch the end of a mapped file.
    for (const auto& [name, tensor] : opened.tensors) {
      if (tensor.bytes.data() < file.data() ||
          tensor.bytes.size() > size_t(file.data() + file.size() - tensor.bytes.data()))
        throw std::out_of_range(name);
    }
  };
  return {
      feed,
      {safetensors_file(R"({"__metadata__":{"a":"b"},"w":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
                        R"("x":{"dtype":"BF16","shape":[],"data_offsets":[8,10]}})",
                        "0123456789")}};
}

// An input is the header, a zero byte, and the tokenizer's tables, which end the file.
Parser model_file_parser() {
  Parser parser;
  std::vector<std::string> weights;
  for (const char* name : {"gpt2", "gemma3", "original", "xlm_roberta", "t5", "qwen3_5"}) {
    const Model model = load_model(fixture(name));
    const TempFolder folder;
    OutputFile out(folder / "m.bin");
    save_model(model, out);
    out.commit();
    const std::string file = read_bytes(folder / "m.bin");
    uint64_t header = 0;
    std::memcpy(&header, file.data(), 8);
    const size_t tables = file.size() - model.tokenizer.tables().size();
    parser.seeds.push_back(
        with_case(weights.size(), parse_json(file.substr(8, header)).dump() + '\0' + file.substr(tables)));
    weights.push_back(file.substr(8 + header, tables - 8 - header));
  }
  parser.feed = [weights](std::string_view input) {
    const std::string& data = weights[take_case(input, weights.size())];
    const std::string_view header = input.substr(0, input.find('\0'));
    const std::string tables(input.substr(std::min(input.size(), header.size() + 1)));
    const TempFolder folder;
    load_and_run(folder.write("m.bin", safetensors_file(std::string(header), data + tables)));
  };
  return parser;
}

// An input is all that comes before the tensors' data.
Parser gguf_parser() {
  Parser parser;
  std::vector<std::string> weights;
  for (const auto& [name, twin] : twins) {
    const std::string file = GgufCopy(name).bytes();
    const TempFolder folder;
    const Gguf opened = open_gguf(folder.write("file", file));
    const size_t header = opened.tensors.begin()->second.bytes.data() - opened.file.bytes().data();
    parser.seeds.push_back(with_case(weights.size(), file.substr(0, header)));
    weights.push_back(file.substr(header));
  }
  parser.feed = [weights](std::string_view input) {
    const std::string& data = weights[take_case(input, weights.size())];
    const TempFolder folder;
    load_and_run(folder.write("file", std::string(input) + data));
  };
  return parser;
}

Parser config_parser() {
  Parser parser;
  std::vector<std::shared_ptr<ModelCopy>> folders;
  for (const char* name :
       {"gemma3",  "gpt2",    "gpt_neox",   "llama3",      "mistral", "original", "qwen2",
        "qwen3",   "gpt_neo", "smollm3",    "granite4",    "phi3",    "gemma2",   "lfm2",
        "qwen3_5", "bert",    "distilbert", "xlm_roberta", "mpnet",   "flan_t5",  "bart"}) {
    parser.seeds.push_back(with_case(folders.size(), read_bytes(fixture(name) / "config.json")));
    folders.push_back(std::make_shared<ModelCopy>(name));
  }
  parser.feed = [folders](std::string_view input) {
    const ModelCopy& folder = *folders[take_case(input, folders.size())];
    folder.write("config.json", input);
    load_and_run(folder.path());
  };
  return parser;
}

// An input is adapter_config.json, a zero byte, and the header of the adapter's tensors.
Parser adapter_parser() {
  const auto adapter = std::make_shared<AdapterFolder>("gpt2");
  adapter->patch(R"({"base_model_name_or_path": null, "use_dora": true, "rank_pattern": {"h.0.*": 4},
                     "modules_to_save": ["ln_f"], "trainable_token_indices": [1, 307]})");
  adapter->add_lora("transformer.h.0.mlp.c_fc", 48, 67);
  adapter->add("transformer.h.0.mlp.c_fc.lora_magnitude_vector", {67});
  adapter->add("transformer.ln_f.weight", {48});
  adapter->add("transformer.wte.token_adapter.trainable_tokens_delta", {2, 48});
  const std::string file = read_bytes(*adapter / "adapter_model.safetensors");
  uint64_t size = 0;
  std::memcpy(&size, file.data(), 8);
  const auto feed = [adapter, data = file.substr(8 + size)](std::string_view input) {
    const std::string_view config = input.substr(0, input.find('\0'));
    const std::string header(input.substr(std::min(input.size(), config.size() + 1)));
    adapter->write("adapter_config.json", config);
    adapter->write("adapter_model.safetensors", safetensors_file(header, data));
    load_and_run(fixture("gpt2"), adapter->path());
  };
  return {feed,
          {read_bytes(*adapter / "adapter_config.json") + '\0' + parse_json(file.substr(8, size)).dump()}};
}

}  // namespace attn_run::test
