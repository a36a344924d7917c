#include <cmath>
#include <sstream>

#include "attn_run/base/input_file.h"
#include "attn_run/inspect/head_scores.h"
#include "attn_run/report/dump.h"
#include "attn_run/report/figure.h"
#include "maps.h"
#include "report/label.h"
#include "report/pooling.h"
#include "report/writers.h"
#include "support/catch.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

float even(size_t, size_t, size_t query, size_t) { return 1.0f / static_cast<float>(query + 1); }

decltype(AttentionMap::compute) from_rows(const std::vector<std::vector<float>>& rows) {
  return [rows](size_t, size_t, Range positions, Rows out) {
    for (const size_t query : positions.indices())
      std::ranges::copy(rows[query], out[query - positions.begin].begin());
  };
}

AttentionMap with_awkward_tokens() {
  auto map = make_map(5, {{0, {0}}}, even);
  map.tokens = {"</script><!--", "\x1b[2J\"&", "\u202Eab", "שלום", "\uFFFF日本"};
  map.text = map.model = "</script><b>";
  return map;
}

}  // namespace

TEST_CASE("head scores are means over the queries that define them") {
  auto map = make_map(5, {{0, {0}}}, [](size_t, size_t, size_t query, size_t key) {
    constexpr float rows[5][5] = {
        {1}, {0.5f, 0.5f}, {0.25f, 0.75f, 0}, {0, 0, 0, 1}, {0.5f, 0.125f, 0.125f, 0.25f, 0}};
    return rows[query][key];
  });
  map.token_ids = {7, 8, 7, 9, 7};
  const HeadScores scores = score_heads(map, 2).at(0);
  CHECK(scores.previous.value() == (0.5 + 0.75 + 0 + 0.25) / 4);
  CHECK(scores.sink.value() == (0.5 + 0.25 + 0 + 0.5) / 4);
  CHECK(scores.duplicate.value() == (0.25 + 0.625) / 2);
  CHECK(scores.induction.value() == (0.75 + 0.375) / 2);
  CHECK(scores.entropy.value().value_or(0) == Approx((0.693147 + 0.562335 + 0 + 1.213008) / 4));

  map.queries = {0, 2};
  CHECK_FALSE(score_heads(map, 1).at(0).induction.value());
  map.merge = Merge::max;
  CHECK_FALSE(score_heads(map, 1).at(0).entropy.value());
}

TEST_CASE("an encoder's scores look both ways, and at its separators") {
  auto map = make_map(4, {{0, {0}, 0, 4}});
  map.kind = AttentionKind::encoder;
  map.token_ids = {1, 7, 7, 2};
  map.sinks = {0, 3};
  map.compute = from_rows({{0, 1, 0, 0}, {0.25f, 0, 0.5f, 0.25f}, {0, 0.25f, 0, 0.75f}, {0.5f, 0, 0.5f, 0}});
  const HeadScores scores = score_heads(map, 1).at(0);
  CHECK(scores.previous.value() == (0.25 + 0.25 + 0.5) / 3);
  CHECK(scores.next.value() == (1 + 0.5 + 0.75) / 3);
  CHECK(scores.duplicate.value() == (0.5 + 0.25) / 2);
  CHECK(scores.sink.value() == (0.25 + 0.5) / 4);
  CHECK(scores.separator.value() == (0.25 + 0.75) / 4);
}

TEST_CASE("cross-attention is scored by how it moves along the source, also from block to block") {
  // Each row puts a quarter on the key that bears its number, and the rest on the source's end.
  constexpr size_t rows = 40;
  constexpr size_t keys = 3000;
  auto map = make_map(rows, {{0, {0}, 0, keys}});
  const AttentionMap source = make_map(keys, {});
  map.kind = AttentionKind::cross;
  map.prompt_tokens = 1;
  map.source = {source.token_ids, {source.text, source.tokens, source.offsets}};
  map.sinks = {keys - 1};
  std::vector<std::vector<float>> weights(rows, std::vector<float>(keys));
  for (size_t row = 0; row < rows; ++row) {
    weights[row][row] = 0.25f;
    weights[row].back() = 0.75f;
  }
  weights[4][5] = 0.125f;  // on the token that the row chose
  map.compute = from_rows(weights);
  const HeadScores scores = score_heads(map, 2).at(0);
  CHECK(scores.alignment.count == rows - 1);
  CHECK(scores.alignment.value() == 0.25);
  CHECK(scores.copy.value() == 0.125 / (rows - 1));
  CHECK(scores.separator.value() == 0.75);
}

TEST_CASE("the entropy of even rows is the log of their length, on any number of threads") {
  const auto map = make_map(400, {{0, {0}}}, even);
  const auto entropy = score_heads(map, 3).at(0).entropy.value();
  CHECK(entropy.value_or(0) == Approx(std::lgamma(401) / 399).epsilon(1e-6));
  CHECK(entropy == score_heads(map, 1).at(0).entropy.value());
}

TEST_CASE("pooling keeps a lone heavy cell, and tells masked from zero") {
  auto map = make_map(250, {{0, {0}, 100}}, [](size_t, size_t, size_t query, size_t key) {
    return query == 203 && key == 119 ? 0.9f : query == 203 && key == 150 ? 0.1f : 0;
  });
  const Grid grid = pool_attention(map, pooling_to_fit(map, 25, 25), 2).at(0);
  CHECK(grid.at(20, 11) == 0.9f);
  CHECK(grid.at(20, 15) == 0.1f);
  CHECK(grid.at(20, 10) == 0);
  CHECK(std::isnan(grid.at(20, 9)));
  CHECK(std::isnan(grid.at(20, 21)));
  map.top_keys = 1;
  const Grid kept = pool_attention(map, {10, 10}, 2).at(0);
  CHECK(kept.at(20, 11) == 0.9f);
  CHECK(kept.at(20, 15) == 0);
}

TEST_CASE("a short input is drawn as numbers") {
  CHECK(draw_attention(make_map(3, {{2, {1}}}, even), 25, false, 1) ==
        "Layer 2, head 1\n"
        "         t0    t1    t2\n"
        "0 t0  1.000\n"
        "1 t1  0.500 0.500\n"
        "2 t2  0.333 0.333 0.333\n"
        "\n"
        "rows read columns;\n"
        "blank is masked\n");
}

TEST_CASE("a drawing fits its width, with escape codes only in colour") {
  auto map = make_map(GENERATE(size_t{1}, 9, 30, 60, 500), {{0, {0}}});
  if (GENERATE(false, true)) map.queries.begin = map.queries.end - 1;
  const size_t width = GENERATE(size_t{40}, 80);
  const std::string text = draw_attention(map, width, false, 2);
  size_t widest = 0;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) widest = std::max(widest, display_width(line));
  CHECK(widest <= width);
  CHECK(occurrences(text, "\x1b") == 0);
  CHECK(occurrences(draw_attention(map, width, true, 2), ";48;5;") > 0);
}

TEST_CASE("tokens stay text in the terminal, in SVG and in HTML") {
  const auto map = with_awkward_tokens();
  const std::string drawing = draw_attention(map, 100, false, 1);
  CHECK_THAT(drawing, mentions("\\u001b[2J") && mentions("\\u202eab") && mentions("שלום\u200E"));
  CHECK(occurrences(drawing, "\x1b") + occurrences(drawing, "\u202E") == 0);

  const std::string svg = dumped(map, "a.svg");
  CHECK_THAT(svg, mentions("&#60;/script&#62;&#60;!--") && mentions("\"&#38;"));
  CHECK(occurrences(svg, "<b>") + occurrences(svg, "\x1b") + occurrences(svg, "\uFFFF") == 0);

  const std::string page = dumped(map, "a.html");
  CHECK(occurrences(page, "</script>") == occurrences(page, "<script"));
  CHECK(occurrences(page, "<!--") + occurrences(page, "<b>") == 0);
}

TEST_CASE("a label is cut by the columns that it takes") {
  CHECK(make_label("日本語です", 6) == "日本…");
  CHECK(make_label(" word", 4) == "word");
  CHECK(make_label("  ", 4) == "␣␣");
}

TEST_CASE("a viewer past its budget keeps as many keys as fit") {
  const TempFolder folder;
  const auto map = make_map(20, {{0, {0, 1}}});
  const auto page_within = [&](uint64_t budget) {
    OutputFile file(folder / "a.html");
    write_html(map, file, 1, budget);
    file.commit();
    return read_bytes(folder / "a.html");
  };
  // Two heads of 210 weights take 1,680 bytes; five pairs a row take 2 * 90 * 8 = 1,440, and six 1,680.
  CHECK(occurrences(page_within(1680), R"("kept_keys":0,)") == 1);
  CHECK(occurrences(page_within(1679), R"("kept_keys":5,)") == 1);
  CHECK(occurrences(page_within(1), R"("kept_keys":2,)") == 1);
}

TEST_CASE("pictures stay within the size that was checked, and are the same on any number of threads") {
  auto map = make_map(GENERATE(size_t{1}, 50, 280), {{0, {0}}, {1, {0, 3}, 40}});
  if (GENERATE(false, true)) map.layers.resize(1);
  const std::string name = GENERATE("a.svg", "a.html");
  const std::string picture = dumped(map, name, 3);
  CHECK((picture == dumped(map, name, 1)));
  CHECK_THROWS_WITH(check_dump(map, map.tokens.size(), name, picture.size() - 1), mentions("could reach"));
  CHECK_NOTHROW(check_dump(map, 100000, name, 40'000'000));
}

TEST_CASE("a diverging figure is symmetric about zero, and leaves a cell without a value blank") {
  const HeatMap map{
      .title = "Effect", .grid = {1, 4, {-0.5f, 0, 0.25f, Grid::no_value}}, .scale = ColourScale::diverging};
  const std::string svg = heat_maps_svg({&map, 1});
  const std::string cells = svg.substr(0, svg.find("</g>"));
  CHECK_THAT(cells, mentions(R"("#7a3106" d="M0 0h1")") && mentions(R"("#f3f3f3" d="M1 0h1")") &&
                        mentions(R"("#62a3d6" d="M2 0h1")") && !mentions("M3 0"));
  CHECK_THAT(svg, mentions(">-0.5<") && mentions(">0.5<"));
}
