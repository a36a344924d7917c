#include "attn_run/report/citation.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "attn_run/base/strings.h"
#include "attn_run/base/utf8.h"
#include "label.h"
#include "svg.h"
#include "text_table.h"

namespace attn_run {
namespace {

// In nats. Hiding a sentence that has nothing to do with the answer often moves it nearly this much.
constexpr double clear_effect = 1;

constexpr std::string_view effect_meaning =
    "An effect is the log-probability, in nats, that the answer loses when the sentence is hidden.";
constexpr std::string_view no_clear_source =
    "No sentence matters much alone: the answer may come from the model's memory, or the document may say it "
    "twice.";

constexpr std::string_view citation_head = R"(<!doctype html>
<html><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Sources of an answer</title>
<style>
:root { color-scheme: light dark; --page: #f3f4f7; --panel: #fff; --line: #e0e3ea; --ink: #1c2130;
        --muted: #626a7d; --for: 84 162 214; --against: 229 149 67; }
@media (prefers-color-scheme: dark) {
  :root { --page: #0b0d12; --panel: #13161e; --line: #262b38; --ink: #e7e9f0; --muted: #99a1b5;
          --for: 49 104 188; --against: 165 82 20; }
}
* { box-sizing: border-box; margin: 0; }
body { max-width: 52rem; margin: auto; padding: 1rem; background: var(--page); color: var(--ink);
       font: 16px/1.6 Inter, system-ui, "Segoe UI", Roboto, sans-serif; overflow-wrap: anywhere; }
section { margin-bottom: 1rem; padding: .2rem 1.2rem 1rem; background: var(--panel);
          border: 1px solid var(--line); border-radius: 8px; }
h2, th, .note { color: var(--muted); font-size: 13px; }
h2 { margin: .9rem 0 .2rem; }
h2 mark { margin-left: .3rem; padding: 0 .3rem; font-weight: 400; }
.text { white-space: pre-wrap; unicode-bidi: plaintext; }
table { margin: .7rem 0; border-collapse: collapse; }
th, td { padding: .15rem .9rem .15rem 0; text-align: left; vertical-align: baseline; }
tr > :nth-child(-n+2) { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
a { color: inherit; text-decoration: none; }
a:hover, a:focus { text-decoration: underline; }
mark { --tone: var(--for); color: var(--ink); background: rgb(var(--tone) / var(--share, .6));
       border-radius: 3px; white-space: normal; scroll-margin: 30vh; }
mark.against { --tone: var(--against); }
mark[id]:hover, mark:target { outline: 2px solid var(--muted); }
</style></head><body>
)";

double greatest_effect(const Citation& citation) { return citation.effect(citation.ranking(1).front()); }

// Any text, on lines of about `width` columns, each but the first after `indent` spaces.
std::string wrap_words(std::string_view text, size_t width, size_t indent) {
  std::string flat(text);
  std::ranges::replace_if(
      flat, [](char byte) { return byte == '\n' || byte == '\t'; }, ' ');
  std::string wrapped;
  size_t used = 0;
  for (const auto part : std::views::split(flat, ' ')) {
    const std::string word = printable({part.begin(), part.end()});
    if (word.empty()) continue;
    const bool fits = used + display_width(word) <= width;
    if (!wrapped.empty()) wrapped += fits ? " " : "\n" + std::string(indent, ' ');
    wrapped += word;
    used = (fits ? used : 0) + display_width(word) + 1;
  }
  return wrapped + "\n";
}

std::string as_markup(std::string_view text) { return escape_xml(text, "\n\t"); }

// `full` is the effect that gets the deepest shade.
std::string shaded(const Citation& citation, size_t sentence, double full, bool is_anchor) {
  constexpr double deepest = 0.8;
  const double effect = citation.effect(sentence);
  return fmt::format(R"(<mark{}{} style="--share:{:.2f}" title="effect {}">{}</mark>)",
                     is_anchor ? fmt::format(R"( id="s{}")", sentence) : "",
                     effect < 0 ? R"( class="against")" : "",
                     deepest * std::min(std::abs(effect) / full, 1.0), format_fixed(effect, 2),
                     as_markup(citation.text_of(sentence)));
}

std::string shaded_document(const Citation& citation, double full) {
  const std::string_view document = citation.cited().document;
  std::string markup;
  size_t done = 0;
  for (size_t index = 0; const CitePlan::Sentence& sentence : citation.cited().sentences) {
    markup += as_markup(document.substr(done, sentence.bytes.begin - done));
    markup += shaded(citation, index++, full, true);
    done = sentence.bytes.end;
  }
  return markup + as_markup(document.substr(done));
}

}  // namespace

std::string citation_table(const Citation& citation, size_t top, size_t width) {
  const std::vector<size_t> order = citation.ranking(top);
  std::vector<Cells> figures{{"effect", "line"}};
  for (const size_t sentence : order) {
    figures.push_back({format_fixed(citation.effect(sentence), 2),
                       std::to_string(citation.cited().sentences[sentence].line)});
  }
  TextTable columns;
  for (const Cells& cells : figures) columns.fit(cells);

  std::string table = printable_except("\n\t", trimmed(citation.answer().text)) + "\n\n";
  for (size_t row = 0; row < figures.size(); ++row) {
    std::string start = columns.line(figures[row]);
    start.replace(start.size() - 1, 1, "  ");
    table += start + wrap_words(row == 0 ? "sentence" : citation.text_of(order[row - 1]),
                                std::max<size_t>(width, 2 * start.size()) - start.size(), start.size());
  }
  table += "\n" + wrap_words(fmt::format("{} of {} sentences. {}", order.size(),
                                         with_commas(citation.cited().sentences.size()), effect_meaning),
                             width, 0);
  return greatest_effect(citation) < clear_effect ? table + wrap_words(no_clear_source, width, 0) : table;
}

std::string citation_page(const Citation& citation, size_t top, const std::string& subject) {
  const double full = std::max(greatest_effect(citation), clear_effect);
  std::string sources;
  for (const size_t sentence : citation.ranking(top)) {
    sources +=
        fmt::format("<tr><td>{}<td>{}<td dir=\"auto\"><a href=\"#s{}\">{}</a>\n",
                    format_fixed(citation.effect(sentence), 2), citation.cited().sentences[sentence].line,
                    sentence, shaded(citation, sentence, full, false));
  }
  return fmt::format(R"({}<section>
<h2>Question</h2><p class="text">{}</p>
<h2>{}</h2><p class="text" id="answer">{}</p>
</section><section>
<table><tr><th>Effect<th>Line<th>Sentence
{}</table>
<p class="note">{} {}</p>
</section><section>
<h2>Document: <mark>supports the answer</mark> <mark class="against">works against it</mark></h2>
<p class="text" id="document">{}</p>
</section>
<p class="note">{}</p>
</body></html>
)",
                     citation_head, as_markup(citation.cited().question),
                     citation.cited().given ? "Given answer" : "Answer",
                     as_markup(trimmed(citation.answer().text)), sources, effect_meaning,
                     greatest_effect(citation) < clear_effect ? no_clear_source : "",
                     shaded_document(citation, full), as_markup(subject));
}

}  // namespace attn_run
