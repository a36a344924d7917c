// Where does a sentence end? A full stop also ends "Dr." and "1.", and a line break may end a heading or only
// wrap a line. So each paragraph is first cut at the line breaks that its author meant, and those blocks are
// then cut at their punctuation. The abbreviations are mostly English.
#include "attn_run/text/sentences.h"

#include <algorithm>

#include "attn_run/text/pattern.h"
#include "unicode.h"

namespace attn_run {
namespace {

using text::Pattern;

// A branch that ends with (*SKIP)(*F) passes over a full stop that ends nothing.
constexpr std::string_view sentence_end_source = R"regex((?x)
    \A (?:\#++\h)? (?:\d{1,3}(?:\.\d{1,3}){0,5} | \pL | [ivxIVX]{1,4}) \. (?=\s) (*SKIP)(*F)
  | \b (?: Mrs? | Ms | Mx | Dr | Prof | Rev | Fr | Hon | Gen | Col | Capt | Lt | Sgt | Sen | Rep | Gov | Pres
         | Mt | Messrs | Mme | Mlle | Sra | vs? | [eE]\.g | [iI]\.e | [cC]f | viz | approx | incl | z\.\h?B
         | d\.\h?h | bzw | vgl ) \. (*SKIP)(*F)
  | \b (?i: nos? | nr | figs? | eqs? | vols? | pp? | ch | sec | art | ca? | tel | ext | est | jan | feb | mar
          | apr | jun | jul | aug | sept? | oct | nov | dec ) \. (?=\s{1,4}\d) (*SKIP)(*F)
  | \b (?i:[ap]\.m) \. (?=\s{1,4}(?:\p{Lu}{2} | \p{Lu}\p{Ll}{2,5}day)) (*SKIP)(*F)
  | \b (?i:[ap]\.m) \. (?=\s)
  | # These end a sentence only before a word that tends to start one.
    (?<![\w°'’]) (?: [^\P{Lu}I] | (?:\pL{1,2}\.){1,5}\pL | St | Jr | Sr | Inc | Ltd | Co | Corp | Bros | Ave | Dept | al )
    \. (?!\s{1,4}(?: The | An? | It | Its | He | She | They | We | I | You | This | That | These | Those | There
                   | His | Her | Their | Our | In | On | At | But | However | When | After | If | Then ) [\s,'’])
    (?=\s) (*SKIP)(*F)
  | [.!?…।॥؟۔։።]++ (?: [\p{Pe}\p{Pf}"'“*_] | \[\d{1,4}\] | \h» )*+ (?: (?=\s|\z) | (*SKIP)(*F) )
  | [。！？｡]++ [\p{Pe}\p{Pf}]*+
)regex";

struct SentenceRules {
  Pattern paragraph_end = Pattern::regex(R"(\n(?:\h*+\n)|[\f\x{2029}])");
  Pattern line_end = Pattern::literal("\n");
  Pattern sentence_end = Pattern::regex(sentence_end_source);
  Pattern item = Pattern::regex(R"(\A(?:[-*+•◦▪‣–]\h|\(?(?:\d{1,3}|\pL|[ivx]{1,4})[.)]\h|\d{1,3}、|[・#|]))");
  Pattern whole_line = Pattern::regex(R"(\A(?:[#|]|([-=*_])\1\1))");  // a heading, a table's row or a rule
  Pattern lower_case_word = Pattern::regex(R"(\A\p{Ll}++(?!\pL))");
  Pattern letter_or_digit = Pattern::regex(R"((?s)\A.*?[\pL\pN])");
};

class SentenceSplitter {
 public:
  explicit SentenceSplitter(std::string_view whole) : text_(whole) {}

  std::vector<Range> run() {
    for (const Range paragraph : cut({0, text_.size()}, rules_.paragraph_end)) {
      for (const Range block : blocks(paragraph)) add_sentences(block);
    }
    return std::move(sentences_);
  }

 private:
  std::string_view view(Range part) const { return text_.substr(part.begin, part.size()); }

  bool has(Range part, const Pattern& pattern) const {
    bool found = false;
    pattern.for_each_match(view(part), [&](Range /*match*/) { found = true; });
    return found;
  }

  // After each match. The parts have no white space around them, and none is empty.
  std::vector<Range> cut(Range whole, const Pattern& pattern) const {
    std::vector<Range> parts;
    size_t begin = whole.begin;
    const auto cut_at = [&](size_t end) {
      const std::string_view rest = text::without_leading_space(view({begin, end}));
      const size_t first = end - rest.size();
      if (!rest.empty()) parts.push_back({first, first + text::without_trailing_space(rest).size()});
      begin = end;
    };
    pattern.for_each_match(view(whole), [&](Range match) { cut_at(whole.begin + match.end); });
    cut_at(whole.end);
    return parts;
  }

  // Lines are joined where prose was wrapped: after a line that is nearly full, or before a lower-case word.
  std::vector<Range> blocks(Range paragraph) const {
    constexpr size_t narrowest_column = 30;
    const std::vector<Range> lines = cut(paragraph, rules_.line_end);
    const bool is_prose = has(paragraph, rules_.sentence_end) || view(paragraph).ends_with(':');
    const size_t width = std::max(narrowest_column, std::ranges::max(lines, {}, &Range::size).size());
    std::vector<Range> joined{lines.front()};
    for (size_t i = 1; i < lines.size(); ++i) {
      const Range before = lines[i - 1];
      const size_t word = std::min(view(lines[i]).find(' '), narrowest_column / 2);
      const bool is_full = 4 * (before.size() + word) >= 3 * width;
      const bool runs_on = has(lines[i], rules_.lower_case_word) && !has(before, rules_.lower_case_word);
      if (is_prose && (is_full || runs_on || view(before).ends_with(',')) && !has(lines[i], rules_.item) &&
          !has(before, rules_.whole_line) && !has(lines[i], rules_.whole_line)) {
        joined.back().end = lines[i].end;
      } else {
        joined.push_back(lines[i]);
      }
    }
    return joined;
  }

  // A lower-case word starts no sentence, unless the text is written without capitals.
  void add_sentences(Range block) {
    const bool has_capitals = !has(block, rules_.lower_case_word);
    const size_t earlier = sentences_.size();
    for (const Range part : cut(block, rules_.sentence_end)) {
      const bool has_words = has(part, rules_.letter_or_digit);
      if (sentences_.size() > earlier &&
          (!has_words || (has_capitals && has(part, rules_.lower_case_word)))) {
        sentences_.back().end = part.end;
      } else if (has_words) {
        sentences_.push_back(part);
      }
    }
  }

  static const SentenceRules& compiled() {
    static const SentenceRules rules;
    return rules;
  }

  const SentenceRules& rules_ = compiled();
  std::string_view text_;
  std::vector<Range> sentences_;
};

}  // namespace

std::vector<Range> split_sentences(std::string_view text) { return SentenceSplitter(text).run(); }

}  // namespace attn_run
