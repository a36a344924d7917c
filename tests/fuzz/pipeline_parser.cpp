#include "attn_run/engine/engine.h"
#include "attn_run/engine/text_job.h"
#include "loader/model_copy.h"
#include "parsers.h"

namespace attn_run::test {

// An input is one of sentence-transformers' files. The others stay good.
Parser pipeline_parser() {
  static const std::vector<std::pair<std::string, std::string>> files{
      {"modules.json", R"([{"path":"","type":"sentence_transformers.Transformer"},
        {"path":"1","type":"sentence_transformers.Pooling"},{"path":"2","type":"sentence_transformers.Dense"},
        {"path":"3","type":"sentence_transformers.Normalize"}])"},
      {"sentence_bert_config.json", R"({"max_seq_length":9,"do_lower_case":true,"tokenizer_args":{},
        "modality_config":{"text":{"method_output_name":"last_hidden_state"}}})"},
      {"1/config.json", R"({"pooling_mode":["max","weightedmean"],"include_prompt":false})"},
      {"2/config.json",
       R"({"in_features":72,"out_features":2,"bias":false,"activation_function":"torch.GELU"})"},
      {"config_sentence_transformers.json",
       R"({"prompts":{"q":"Q: "},"default_prompt_name":"q","truncate_dim":1})"}};
  const auto folder = std::make_shared<ModelCopy>("mpnet");
  const std::vector<float> weights(size_t{2} * 72, 0.5F);
  OutputFile out(*folder / "2/model.safetensors");
  write_safetensors(out, {{"linear.weight", {DType::f32, {2, 72}, std::as_bytes(std::span(weights))}}}, {});
  out.commit();

  Parser parser;
  for (const auto& [name, content] : files) parser.seeds.push_back(with_case(parser.seeds.size(), content));
  parser.feed = [folder](std::string_view input) {
    for (const auto& [name, content] : files) folder->write(name, content);
    const std::string& changed = files[take_case(input, files.size())].first;
    folder->write(changed, input);
    Engine engine({.model = folder->path(), .threads = 1});
    const auto job = TextReader(engine.planner().shared_model(), TextTask::embed, {}).job("Hi, the 42 é");
    engine.submit(job);
    engine.finish(*job);
    job->check();
  };
  return parser;
}

}  // namespace attn_run::test
