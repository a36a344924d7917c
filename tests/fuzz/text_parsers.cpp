// Tokenizers, templates, schemas, regexes and request rows.
#include <array>
#include <nlohmann/json.hpp>

#include "attn_run/base/utf8.h"
#include "attn_run/batch/requests.h"
#include "attn_run/batch/run.h"
#include "attn_run/jinja/template.h"
#include "attn_run/loader/loader.h"
#include "attn_run/text/sentences.h"
#include "parsers.h"
#include "support/files.h"
#include "support/gzip.h"

namespace attn_run::test {

Parser tokenizer_parser() {
  Parser parser;
  const Json recorded = read_json(source_path("tests/text/recorded.json"));
  for (const Json& variant : recorded["variants"]) {
    Json json = recorded["bases"][variant["base"].get<std::string>()];
    json.merge_patch(variant["patch"]);
    parser.seeds.push_back(json.dump());
  }
  parser.feed = [](std::string_view input) {
    const TempFolder folder;
    const Tokenizer tokenizer = Tokenizer::from_json(folder.write("tokenizer.json", input));
    tokenizer.transcribe(tokenizer.encode("<s>Hello  world, it's 1234 cafe\u0301\n<u> 🦙</s>"));
    tokenizer.decode(tokenizer.encode_input("Ａ b\r\n中", "a , b", 8).ids);
  };
  return parser;
}

// An input is one of the files of an older tokenizer. The others stay good.
Parser vocabulary_parser() {
  static const std::array<std::pair<std::string, std::string>, 3> files{
      {{"vocab.txt", "[PAD]\n[UNK]\r\n[CLS]\n[SEP]\n[MASK]\nhell\n##o\n,\n中\n"},
       {"vocab.json", R"({"<|endoftext|>":0,"h":1,"e":2,"l":3,"o":4,"Ġ":5,"he":6,"ll":7,"hell":8})"},
       {"merges.txt", "#version: 0.2\nh e\nl l\r\nhe ll\n"}}};
  Parser parser;
  for (const auto& [name, content] : files) parser.seeds.push_back(with_case(parser.seeds.size(), content));
  parser.feed = [](std::string_view input) {
    const size_t changed = take_case(input, files.size());
    const TempFolder folder;
    folder.write("config.json", changed == 0 ? R"({"model_type": "bert"})" : R"({"model_type": "gpt2"})");
    if (changed != 0) folder.write(files[3 - changed].first, files[3 - changed].second);
    folder.write(files[changed].first, input);
    const Tokenizer tokenizer = load_model_text(folder.path(), {}).tokenizer;
    tokenizer.decode(tokenizer.encode("hello hell, 中"));
  };
  return parser;
}

Parser sentences_parser() {
  const auto feed = [](std::string_view input) {
    check_utf8(input);
    split_sentences(input);
  };
  return {feed, {"# A\n1. Dr. Lee left the U.S. at 5 p.m. \"Why?\" she\nasked.[1]\n\n- 是的。好"}};
}

Parser template_parser() {
  const auto feed = [data = parse_json(R"({"messages": [{"role": "system", "content": " Be brief. "},
      {"role": "user", "content": "Hé,\nyou"}], "n": 3, "x": 0.5, "none": null})")](std::string_view input) {
    check_utf8(input);
    jinja::Template(input, jinja::Dialect::chat).render({.data = &data});
  };
  return {
      feed,
      {read_json(fixture("llama/tokenizer_config.json"))["chat_template"],
       "{% set ns = namespace(i=0) %}{% for m in messages[::-1] if m.role != 'x' %}{% set ns.i = ns.i + "
       "loop.index %}"
       "{{- m.content.strip().split(',')[0] | upper ~ n * 2 // 3 % 2 -}}{% else %}-{% endfor %}{# note #}",
       "{% macro f(a, b=1) %}{{ a | tojson(indent=2) }}{{ b is defined and not x }}{% endmacro %}{{ f({'k': "
       "[1, x]}) }}",
       "{{ messages | selectattr('role', 'eq', 'user') | map(attribute='content') | list | join('-') | trim "
       "}}"
       "{{ range(n) | length }}{{ strftime_now('%d %b %Y') }}{{ 'a{}'.format(n).replace('a', 'b') if n > 1 "
       "else 2 ** 3 }}"}};
}

// Takes some allowed tokens, and gives their text if it is complete. No token at all is a dead end.
static std::optional<std::string> write_some(SchemaMatcher matcher, const Tokenizer& tokenizer, size_t seed) {
  std::string text;
  for (size_t step = 0; step < 24 && !matcher.complete(); ++step) {
    std::vector<float> logits(tokenizer.size());
    try {
      matcher.mask(logits);
    } catch (const Error&) {
      throw std::logic_error("no token can follow " + text);
    }
    matcher.forced();
    std::vector<TokenId> allowed;
    for (TokenId id = 0; id < logits.size(); ++id) {
      if (logits[id] == 0) allowed.push_back(id);
    }
    const TokenId token = allowed[(seed + 7 * step) % allowed.size()];
    matcher.accept(token);
    text += tokenizer.bytes(token);
  }
  return matcher.complete() ? std::optional(text) : std::nullopt;
}

// Whatever a schema allows, token by token, must be JSON once it is finished.
Parser schema_parser() {
  const Tokenizer tokenizer = Tokenizer::from_json(fixture("llama/tokenizer.json"));
  const auto feed = [tokenizer,
                     compiler = SchemaCompiler(tokenizer, tokenizer.size())](std::string_view input) {
    const auto text = write_some(SchemaMatcher(compiler.compile(parse_json(input))), tokenizer, input.size());
    if (text && !Json::accept(*text)) throw std::logic_error("not JSON: " + *text);
  };
  return {
      feed,
      {(R"({"type":"object","properties":{"a":{"type":"integer","minimum":-5,"maximum":120},"b":{"enum":["x",1.5,null]}},)"
        R"("required":["a"],"additionalProperties":false})"),
       (R"({"$defs":{"n":{"anyOf":[{"const":true},{"type":"array","items":{"$ref":"#/$defs/n"},"minItems":1,"maxItems":2}]}},)"
        R"("$ref":"#/$defs/n"})"),
       R"({"type":["string","number"],"minLength":1,"maxLength":3,"title":"t"})",
       R"({"oneOf":[{"multipleOf":0.5,"exclusiveMaximum":9},{"format":"date"}],"not":{"const":2},"type":["number","string"]})",
       R"({"uniqueItems":true,"minItems":2,"prefixItems":[{"$id":"a/b","enum":[1,[2]]}],"items":{"$ref":"a/b"}})",
       (R"({"patternProperties":{"^[ab]$":{}},"minProperties":1,"if":{"required":["a"]},"then":{"maxProperties":1},)"
        R"("dependencies":{"b":["c"]},"propertyNames":{"maxLength":1}})")}};
}

// Whatever a regex allows must be UTF-8 once it is finished.
Parser regex_parser() {
  const Tokenizer tokenizer = Tokenizer::from_json(fixture("llama/tokenizer.json"));
  const auto feed = [tokenizer,
                     compiler = SchemaCompiler(tokenizer, tokenizer.size())](std::string_view input) {
    const auto text = write_some(SchemaMatcher(compiler.compile_regex(input)), tokenizer, input.size());
    if (text && valid_utf8_prefix(*text) < text->size()) throw std::logic_error("not UTF-8: " + *text);
  };
  return {feed,
          {R"(^[A-Z]{2,3}-\d{4}(?:\.[^\s,a-f]+?)?$)", R"((?i)(?<name>yes|no)\b.(?!x)(?=.*\w)(?<![.])\S{0,9})",
           R"(\p{Lu}[\u00e0-\u{1F600}\x41\-\]]*\ud83d\ude00|\0\t\B\W|é{2,})"}};
}

Parser rows_parser() {
  const auto engine = std::make_shared<Engine>(EngineOptions{.model = fixture("llama")});
  const auto feed = [engine](std::string_view input) {
    // The name gives the format, so that a .txt may turn out to be a table.
    constexpr std::array names{"a.jsonl", "a.json", "a.csv", "a.txt", "a.jsonl.gz"};
    const char* name = names[take_case(input, names.size())];
    const TempFolder folder;
    const batch::Options options{.input = {.path = folder.write(name, input), .limit = 8}};
    if (batch::dry_run(*engine, *batch::make_answer_workload(*engine, {}), options).failed > 0)
      fail("a row failed");
  };
  return {
      feed,
      {with_case(
           0, R"({"prompt":"a","max_tokens":3,"stop":["x"],"seed":1,"top_p":0.5,"logit_bias":{"5":-1}})"
              "\r\n"
              R"({"messages":[{"role":"user","content":[{"type":"text","text":"b"}]}],"choices":["y","n"]})"),
       with_case(
           0,
           R"({"custom_id":"a","url":"/v1/chat/completions","body":{"messages":[{"role":"user","content":"b"}],"n":1}})"),
       with_case(1, R"([{"prompt_ids":[1,2],"logprobs":2}, {"prompt":"c","json_schema":{"type":"null"}}])"),
       with_case(2, "\uFEFFA title\r\n\r\nid; Prompt ;temperature\r\n1;\"a\r\n\"\"b\"\"\";0.5\r\n;;\r\n"),
       with_case(2, R"csv(prompt,choices,stop
a,"['x', ""it's\x21""]","c(""y"", ""z"")")csv"),
       with_case(0, R"({"id":123456789012345678901234567890,"prompt":"a","top_p":0.12345678901234567891})"),
       with_case(3, "one\n\ntwo"), with_case(3, "Title\t\nid\tprompt\n1\t\"a\nb\"\n"),
       with_case(4, gzipped(R"({"prompt":"a"})"))}};
}

}  // namespace attn_run::test
