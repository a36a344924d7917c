#include "attn_run/inspect/formula.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"

namespace attn_run {
namespace {

void check_finite(std::span<const double> values) {
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); }))
    fail("the numbers are too large: a product passes 1e308. Scale them down.");
}

// sum += factor * row
void add_multiple(double factor, const double* row, std::span<double> sum) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += factor * row[i];
}

}  // namespace

bool Formula::sees(size_t query, size_t key) const {
  return (!causal || key <= query) && (key_mask.empty() || key_mask[key]) &&
         (mask.empty() || mask[query][key]);
}

std::vector<double> Formula::scores(size_t head, size_t query) const {
  const size_t size = q[0].size() / heads;
  std::vector<double> row(k.size());
  for (size_t key = 0; key < k.size(); ++key) {
    for (size_t i = head * size; i < (head + 1) * size; ++i) row[key] += q[query][i] * k[key][i];
  }
  return row;
}

std::vector<double> Formula::scaled(size_t head, size_t query) const {
  std::vector<double> row = scores(head, query);
  for (double& score : row) score *= scale;
  check_finite(row);
  return row;
}

std::vector<double> Formula::weights(size_t head, size_t query) const {
  std::vector<double> row = scaled(head, query);
  double top = std::numeric_limits<double>::lowest();
  for (size_t key = 0; key < row.size(); ++key) {
    if (sees(query, key)) top = std::max(top, row[key]);
  }
  double total = 0;
  for (size_t key = 0; key < row.size(); ++key) {
    row[key] = sees(query, key) ? math::exp(row[key] - top) : 0;
    total += row[key];
  }
  if (total == 0) return row;  // every key is masked
  for (double& weight : row) weight /= total;
  return row;
}

Numbers Formula::blend() const {
  const size_t size = v[0].size() / heads;
  Numbers z(q.size(), std::vector<double>(v[0].size()));
  for (size_t query = 0; query < q.size(); ++query) {
    for (size_t head = 0; head < heads; ++head) {
      const std::vector<double> row = weights(head, query);
      for (size_t key = 0; key < row.size(); ++key)
        add_multiple(row[key], &v[key][head * size], std::span(z[query]).subspan(head * size, size));
    }
    check_finite(z[query]);
  }
  return z;
}

Numbers multiply(const Numbers& left, const Numbers& right) {
  Numbers product(left.size(), std::vector<double>(right[0].size()));
  for (size_t row = 0; row < left.size(); ++row) {
    for (size_t i = 0; i < right.size(); ++i) add_multiple(left[row][i], right[i].data(), product[row]);
    check_finite(product[row]);
  }
  return product;
}

}  // namespace attn_run
