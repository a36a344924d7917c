// The expected texts follow the rules of Python's jinja2, set up as transformers sets it up.
#include "attn_run/jinja/template.h"

#include <future>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "support/catch.h"

using namespace attn_run;
using jinja::Dialect;
using jinja::Template;

namespace {

struct Example {
  std::string source;
  std::string expected;
};

std::string chat(const std::string& source, std::string_view variables = "{}") {
  return Template(source, Dialect::chat).fill(parse_json(variables));
}

std::string row(const std::string& source, std::string_view fields) {
  return Template(source, Dialect::row).fill(parse_json(fields));
}

void check_expressions(std::initializer_list<Example> examples) {
  for (const auto& [source, expected] : examples) {
    INFO(source);
    CHECK(chat("{{ " + source + " }}") == expected);
  }
}

void check_templates(std::initializer_list<Example> examples) {
  for (const auto& [source, expected] : examples) {
    INFO(source);
    CHECK(chat(source) == expected);
  }
}

void check_refusals(std::initializer_list<Example> examples) {
  for (const auto& [source, expected] : examples) {
    INFO(source.substr(0, 100));
    CHECK_THROWS_WITH(chat(source), mentions(expected));
  }
}

// The output, with the bytes that came from data between « and ».
std::string marked(const std::string& source) {
  const Json data = parse_json(R"({"x": " a,é\n", "d": {"k": ["v"]}, "role": "user"})");
  const Json settings = parse_json(R"({"eos": "</s>"})");
  const std::string_view plain[] = {"user"};
  auto [text, ranges] =
      Template(source, Dialect::chat).render({.data = &data, .settings = &settings, .plain_words = plain});
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) {
    text.insert(range->end, "»").insert(range->begin, "«");
  }
  return text;
}

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  for (size_t index = 0; index < count; ++index) result += text;
  return result;
}

}  // namespace

TEST_CASE("operators follow Python and bind as in Jinja") {
  check_expressions({
      {"[7 // -2, -7 % 3, 2 ** 10, 1 / 4, 4 / 2, 1e16, 1 + 2 * 3]", "[-4, 2, 1024, 0.25, 2.0, 1e+16, 7]"},
      {"[1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, (1 == 1) != (0 % 2 == 0)]", "[True, False, True, False]"},
      {"['é' in 'café', 1 not in [2], 'a' in {'a': 1}, not x is none]", "[True, True, True, True]"},
      {"[0 or 'a', 1 and 0, 'b' if x else 'c', 'a' ~ 1, 'ab' * 2, [1] + [2]]",
       "['a', 0, 'c', 'a1', 'abab', [1, 2]]"},
      {"' a ' + ' b ' | trim", " a b"},
      {"['héllo'[1:3], 'héllo'[::-1], 'héllo'[-1], [1, 2, 3][5:], [1, 2, 3, 4][-1:0:-2]]",
       "['él', 'olléh', 'o', [], [4, 2]]"},
      {"{'a': {'b': (1, none)}}", "{'a': {'b': (1, None)}}"},
      {R"(['it\'s', '\u00e9\n\101' "b"])", R"(["it's", 'é\nAb'])"},
  });
}

TEST_CASE("methods, filters and tests give Python's results") {
  check_expressions({
      {"[' a  b '.split(), 'a,b,,'.split(','), 'a,b,c'.split(',', 1)]",
       "[['a', 'b'], ['a', 'b', '', ''], ['a', 'b,c']]"},
      {R"(['\u00a0a\n'.strip(), 'xax'.lstrip('x'), 'xax'.rstrip('x'), 'aaa'.replace('a', 'b', 2)])",
       "['a', 'ax', 'xa', 'bba']"},
      {"['éa'.upper(), 'aB cD' | title, '{} {x}'.format(1, x=2), 'ab'.endswith(('x', 'b'))]",
       "['ÉA', 'Ab Cd', '1 2', True]"},
      {"[{'a': 1}.get('b'), x | default(2), '' | default(3, true), 'é' | length, '3.7' | int]",
       "[None, 2, 3, 1, 3]"},
      {"[{'a': 1}, {'a': 2}, {'a': 3}] | rejectattr('a', 'eq', 2) | map(attribute='a') | join('-')", "1-3"},
      {"[['b', 'A', 'a'] | sort, {'b': 1, 'A': 2} | dictsort, [1, 5] | max, range(5, 0, -2) | list]",
       "[['A', 'a', 'b'], [('A', 2), ('b', 1)], 5, [5, 3, 1]]"},
      {"[x is defined, 0 is false, {} is mapping, 'a' is iterable, 6 is divisibleby 3]",
       "[False, False, True, True, True]"},
      {R"('a\n\nb' | indent(2))", "a\n\n  b"},
      {R"({'z': '<é"\n', 'a': [1.0, none, true]} | tojson)", R"({"z": "<é\"\n", "a": [1.0, null, true]})"},
      {"{'a': [1], 'b': {}} | tojson(indent=1)", "{\n \"a\": [\n  1\n ],\n \"b\": {}\n}"},
      {"{'b': '😀', 'a': 1} | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':'))",
       R"({"a":1,"b":"\ud83d\ude00"})"},
  });
}

TEST_CASE("statements have Jinja's scopes") {
  check_templates({
      {"{% set a = 1 %}{% for i in 'xy' %}{{ a }}{% set a = a + 1 %}{{ a }}{% endfor %}{{ a }}", "12121"},
      {"{% if false %}a{% elif true %}{% set b = 2 %}{% else %}c{% endif %}{{ b }}", "2"},
      {"{% set n = namespace(s=0) %}{% for i in [1, 2] %}{% set n.s = n.s + i %}{% endfor %}{{ n.s }}", "3"},
      {"{% for i in [1, 2, 3] if i > 1 %}{{ loop.index }}{{ loop.last }}{{ loop.previtem }}{% endfor %}",
       "1False2True2"},
      {"{% for k, v in {'a': 1}.items() %}{{ k }}{{ v }}{% endfor %}{% for i in x %}{% else %}!{% endfor %}",
       "a1!"},
      {"{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 3 %}{% break %}{% endif %}{{ i }}{% "
       "endfor %}",
       "02"},
      {"{% macro f(a, b=2) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{% for c in [1] %}{{ f(c) }}{% endfor %}",
       "12"},
      {"{% set x | upper %}a{% endset %}{{ x }}{% generation %}b{% endgeneration %}", "Ab"},
  });
}

TEST_CASE("a chat template's block tags take their indent and newline") {
  check_templates({
      {"a\n  {% if true %}\n  b\n  {% endif %}\nc\n", "a\n  b\nc"},
      {"a \n {{- 1 -}} \n b {# c #}\nd", "a1b d"},
      {" {%+ if true +%}\na{% endif %}", " \na"},
      {"  {{ 1 }}\r\n{% raw %}{{ x }}{% endraw %}", "  1\n{{ x }}"},
  });
}

TEST_CASE("bytes that came from data are tracked through every operation") {
  CHECK(marked("<{{ x }}>{{ eos }}{{ role }}") == "<« a,é\n»></s>user");
  CHECK(marked("{{ ('<' + x | trim + '>' ~ x)[1:6] }}") == "«a,é»>« »");
  CHECK(marked("{{ ('<' + x + '>').split(',') | join('|') }}") == "<« a»|«é\n»>");
  CHECK(marked("{{ x.strip().replace(',', eos) }}") == "«a»</s>«é»");
  CHECK(marked("{{ ('b' + x.strip())[::-1] | upper }}") == "«É,A»B");
  CHECK(marked("{{ x | tojson }}{{ d | tojson }}{{ d }}") == R"("« a,é\n»"{"«k»": ["«v»"]}{'«k»': ['«v»']})");
  CHECK(marked("{% macro f(y) %}({{ y }}){% endmacro %}{{ '<{}>'.format(f(x[1] * 2)) }}") == "<(«aa»)>");
  CHECK(marked("{% set y %}{% for c in x[1:3] %}{{ c }}.{% endfor %}{% endset %}{{ y }}") == "«a».«,».");
}

TEST_CASE("what is wrong or unsupported is named, with its line") {
  check_refusals({
      {"a\n\n{% include 'b' %}", "line 3: the tag 'include' is not supported"},
      {"\n{{ 1 | wordwrap }}", "line 2: 'wordwrap' is not supported"},
      {"{{ 'a' | trim(side=1) }}", "'trim' does not support these arguments"},
      {"{% if x %}\na", "line 1: this block has no 'endif'"},
      {"{% if x %}{% endfor %}", "'endfor' is out of place"},
      {"{% break %}", "'break' is out of place"},
      {"{{ x", "no closing '}}'"},
      {"{{ 'x }}", "no closing quote"},
      {"{{ a b }}", "expected the end of the tag, but found 'b'"},
      {"{{ x.y }}", "the undefined 'x'"},
      {"{{ 'a' + 1 }}", "between a string and an integer"},
      {"{{ 1 % 0 }}", "division by zero"},
      {"{{ 2 ** 63 }}", "64 bits"},
      {"\n{{ raise_exception('Roles must alternate') }}",
       "line 2: it refuses this input: Roles must alternate"},
      {"\xE9", "not UTF-8"},
  });
  CHECK(chat("{% if tools %}{{ tools | wordwrap }}{% endif %}a") == "a");
}

TEST_CASE("a template past a limit is refused") {
  check_refusals({
      {std::string((1 << 20) + 1, 'a'), "1 MiB"},
      {"{{ " + repeated("(", 50000), "this tag has no closing"},
      {"{{ " + repeated("(", 50000) + " }}", "depth limit of 128"},
      {"{{ " + repeated("not ", 50000) + " }}", "depth limit of 128"},
      {"{{ 1" + repeated("+1", 50000) + " }}", "depth limit of 128"},
      {repeated("{% if x %}", 50000), "depth limit of 128"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "depth limit of 128"},
      {"{% set n = namespace(v=[]) %}{% for i in range(9999) %}{% set n.v = [n.v] %}{% endfor %}{{ n.v }}",
       "depth limit"},
      {"{% set r = range(9999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}",
       "50,000,000 steps"},
      {"{% set n = namespace(v='a') %}{% for i in range(40) %}{% set n.v = n.v + n.v %}{% endfor %}",
       "256 MiB"},
  });
  CHECK(chat(std::string(1 << 20, 'a')).size() == 1 << 20);
}

TEST_CASE("a template cut short anywhere renders or gives an Error") {
  const std::string source =
      "{#- c #}{% raw %}a{% endraw %}{% for k, v in {'a': [1.5e3, \"\\u00e9\"]}.items() if k is not none -%}"
      "{{ v[::-1] | join(d=',') if 1 not in v else -1 }}{% endfor %}";
  CHECK(chat(source) == "aé,1500.0");
  for (size_t size = 0; size < source.size(); ++size) {
    for (const char* ending : {"", " }}", " %}"}) {
      try {
        chat(source.substr(0, size) + ending);
      } catch (const Error& error) {
        CHECK_THAT(error.what(), mentions("template line 1: "));
      }
    }
  }
}

TEST_CASE("a row template keeps its text as typed, and its fields as data") {
  CHECK(row("  {% if a %}\n{{ a }}\r\n{% endif %}\n", R"({"a": "{{ b }}"})") == "  \n{{ b }}\r\n\n");
  CHECK(row("{{ row['Full name'] }} {{ n }}", R"({"Full name": "A", "n": 18446744073709551615})") ==
        "A 18446744073709551615");
}

TEST_CASE("a row template names a missing field, unless it asks whether it is there") {
  const auto fields = R"({"a": {}, "list": [{}]})";
  for (const char* source : {"{{ b }}", "{{ a.b }}", "{% if b %}{% endif %}", "{{ b | trim }}",
                             "{{ row['b'] }}", "{{ list | map(attribute='b') | list }}"}) {
    CHECK_THROWS_WITH(row(source, fields), mentions("the field 'b' is missing"));
  }
  CHECK_THROWS_WITH(row("{{ range }}", fields), mentions("the field 'range' is missing"));
  CHECK(row("{{ b | default('-') }}{{ a.b if a.b is defined }}", fields) == "-");
  CHECK_THROWS_WITH(Template("{{ a | trmi }}", Dialect::row), mentions("'trmi' is not supported"));
}

TEST_CASE("a template lists the variables that it needs") {
  const Template parsed(
      "{% set a = a ~ b.c %}{% set own = 1 %}{% for x in d %}{{ x ~ loop.index ~ own }}{% endfor %}"
      "{% macro f(p) %}{{ p }}{% endmacro %}{{ f(x) ~ b ~ row['Full name'] ~ range(2) }}",
      Dialect::row);
  CHECK(parsed.variables() == std::vector<std::string>{"a", "b", "d", "x", "Full name"});
}

TEST_CASE("threads share one parsed template") {
  const Template parsed(
      "{% set n = namespace(s=0) %}{% for i in range(k) %}{% set n.s = n.s + i %}{% endfor %}{{ n.s }}",
      Dialect::row);
  std::vector<std::future<std::string>> sums;
  for (int k = 5000; k < 5004; ++k) {
    sums.push_back(std::async(std::launch::async, [&parsed, k] { return parsed.fill({{"k", k}}); }));
  }
  for (int k = 5000; auto& sum : sums) {
    CHECK(sum.get() == std::to_string(k * (k - 1) / 2));
    ++k;
  }
}

TEST_CASE("a template can drop the thoughts of earlier turns, in the manner of Qwen3's") {
  const std::string source = R"jinja({%- set seen = namespace(question=-1) %}
{%- for turn in messages[::-1] %}
  {%- if seen.question < 0 and turn.role == 'user' and turn.content is string
         and not (turn.content.startswith('<r>') and turn.content.endswith('</r>')) %}
    {%- set seen.question = (messages | length - 1) - loop.index0 %}
  {%- endif %}
{%- endfor %}
{%- for turn in messages %}
  {%- set parts = turn.content.split('</think>') %}
  {%- if '</think>' in turn.content and loop.index0 > seen.question %}
    {{- '(' + parts[0].rstrip('\n').split('<think>')[-1].lstrip('\n') + ')' }}
  {%- endif %}
  {{- parts[-1].lstrip('\n') + ('' if loop.last else '|') }}
{%- endfor %}
{%- if enable_thinking is defined and enable_thinking is false %}.{% endif %})jinja";
  const std::string variables = R"({"enable_thinking": false, "messages": [
      {"role": "assistant", "content": "<think>a</think>\nb"},
      {"role": "user", "content": "c"},
      {"role": "assistant", "content": "<think>\nd\n</think>\ne"},
      {"role": "user", "content": "<r>f</r>"}]})";
  CHECK(chat(source, variables) == "b|c|(d)e|<r>f</r>.");
}
