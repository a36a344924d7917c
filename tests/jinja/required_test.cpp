#include "attn_run/jinja/template.h"
#include "support/catch.h"

using namespace attn_run::jinja;

TEST_CASE("a template requires the fields that it reads for any row") {
  using Names = std::vector<std::string>;
  const auto [source, names] = GENERATE(table<std::string, Names>({
      {"{{ b }} {{ a.x | upper }} {{ b }} {{ row['c d'] }}", {"b", "a", "c d"}},
      {"{{ a | default(b) }}{{ row['c'] | d }}{{ e.f | default('') }}", {"b", "e"}},
      {"{% if a is defined %}{{ a }}{% else %}{{ b }}{% endif %}", {}},
      {"{% if a %}{{ b }}{% endif %}{{ c or d }}{{ e if f else g }}", {"a", "c", "f"}},
      {"{% for x in list %}{{ x }}{{ a }}{% endfor %}{% set y = b %}{{ y }}", {"list", "b"}},
  }));
  CHECK(Template(source, Dialect::row).required() == names);
}
