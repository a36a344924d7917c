// The steps of the formula can have 2^26 cells each, so both forms are written a row at a time.
#include <cmath>
#include <functional>

#include "attn_run/base/error.h"
#include "attn_run/report/experiments.h"
#include "label.h"
#include "text_table.h"

namespace attn_run {
namespace {

using RowSource = std::function<std::vector<double>(size_t row)>;
using FormulaStep = std::vector<double> (Formula::*)(size_t head, size_t query) const;

RowSource rows_of(const Numbers& numbers) {
  return [&](size_t row) { return numbers[row]; };
}

RowSource rows_of(const Formula& formula, FormulaStep step, size_t head) {
  return [&formula, step, head](size_t query) { return (formula.*step)(head, query); };
}

// Gathers small pieces into large writes.
class Printer {
 public:
  explicit Printer(OutputFile& file) : file_(file) {}

  void print(std::string_view text) {
    pending_ += text;
    if (pending_.size() > 1 << 16) flush();
  }

  void flush() {
    file_.write(pending_);
    pending_.clear();
  }

 private:
  OutputFile& file_;
  std::string pending_;
};

void print_json(Printer& printer, size_t count, const RowSource& rows) {
  for (size_t row = 0; row < count; ++row)
    printer.print(fmt::format("{}[{}]", row == 0 ? "[" : ",", fmt::join(rows(row), ",")));
  printer.print("]");
}

// The user's names, or else "k0", "k1" and so on.
Cells labels(const std::vector<std::string>& names, std::string_view prefix, size_t count) {
  Cells cells;
  for (size_t i = 0; i < count; ++i)
    cells.push_back(names.empty() ? fmt::format("{}{}", prefix, i) : make_label(names[i], 12));
  return cells;
}

class Tables {
 public:
  Tables(const Formula& formula, OutputFile& file)
      : formula_(formula),
        printer_(file),
        queries_(labels(formula.tokens, "q", formula.q.size())),
        keys_(labels(formula.key_tokens, "k", formula.k.size())) {}

  void print() {
    const Numbers z = formula_.blend();
    const Numbers output = formula_.w_o ? multiply(z, *formula_.w_o) : Numbers();
    if (formula_.projected) {
      print_vectors("Queries: q, projected by w_q", queries_, formula_.q);
      print_vectors("Keys: k, projected by w_k", keys_, formula_.k);
      print_vectors("Values: v, projected by w_v", keys_, formula_.v);
    }
    for (size_t head = 0; head < formula_.heads; ++head) print_head(head);
    print_vectors(
        fmt::format("{}: {}weights @ v{}", formula_.w_o ? "Blend" : "Output", formula_.w_o ? "z = " : "",
                    formula_.heads > 1 ? ", the heads side by side" : ""),
        queries_, z);
    if (formula_.w_o) print_vectors("Output: z @ w_o", queries_, output);
    printer_.flush();
  }

 private:
  void print_head(size_t head) {
    const std::string of_head = formula_.heads > 1 ? fmt::format(", head {}", head) : "";
    const auto print_step = [&](std::string_view name, std::string_view how, const RowSource& rows) {
      print_table(fmt::format("{}{}: {}", name, of_head, how), queries_, keys_, rows);
    };
    print_step("Scores", "q @ k^T", rows_of(formula_, &Formula::scores, head));
    print_step("Scaled", fmt::format("scores * {:.4g}", formula_.scale),
               rows_of(formula_, &Formula::scaled, head));
    if (formula_.causal || !formula_.key_mask.empty() || !formula_.mask.empty()) {
      print_step("Masked", "-inf where the query may not see the key", [&](size_t query) {
        std::vector<double> row = formula_.scaled(head, query);
        for (size_t key = 0; key < row.size(); ++key) {
          if (!formula_.sees(query, key)) row[key] = -HUGE_VAL;
        }
        return row;
      });
    }
    print_step("Weights", "the softmax of each row", rows_of(formula_, &Formula::weights, head));
  }

  void print_vectors(const std::string& title, const Cells& names, const Numbers& numbers) {
    print_table(title, names, labels({}, "", numbers[0].size()), rows_of(numbers));
  }

  void print_table(const std::string& title, const Cells& names, Cells header, const RowSource& rows) {
    header.insert(header.begin(), "");
    const auto cells = [&](size_t row) {
      Cells line{names[row]};
      for (const double value : rows(row))
        line.push_back(std::abs(value) < 1e9 ? format_fixed(value, 3) : fmt::format("{:.3e}", value));
      return line;
    };
    TextTable table;
    table.fit(header);
    for (size_t row = 0; row < names.size(); ++row) table.fit(cells(row));
    printer_.print((tables_++ > 0 ? "\n" : "") + title + "\n" + table.line(header));
    for (size_t row = 0; row < names.size(); ++row) printer_.print(table.line(cells(row)));
  }

  const Formula& formula_;
  Printer printer_;
  Cells queries_;
  Cells keys_;
  size_t tables_ = 0;
};

}  // namespace

void write_formula_tables(const Formula& formula, OutputFile& file) { Tables(formula, file).print(); }

void write_formula_json(const Formula& formula, OutputFile& file) {
  const Numbers output = formula.w_o ? multiply(formula.blend(), *formula.w_o) : formula.blend();
  Printer printer(file);
  printer.print("{");
  for (const auto& [name, step] :
       {std::pair{"scores", &Formula::scores}, std::pair{"scaled", &Formula::scaled},
        std::pair{"weights", &Formula::weights}}) {
    printer.print(fmt::format("\"{}\":", name));
    for (size_t head = 0; head < formula.heads; ++head) {
      printer.print(head == 0 ? "[" : ",");
      print_json(printer, formula.q.size(), rows_of(formula, step, head));
    }
    printer.print("],");
  }
  printer.print("\"output\":");
  print_json(printer, output.size(), rows_of(output));
  printer.print("}\n");
  printer.flush();
}

}  // namespace attn_run
