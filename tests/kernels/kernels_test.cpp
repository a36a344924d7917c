#include "attn_run/kernels/matmul.h"
#include "support/catch.h"
#include "support/decoding.h"
#include "support/random_model.h"
#include "support/slow.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

slow::Vector wide(std::span<const float> values) { return {values.begin(), values.end()}; }

void multiply(const Kernels& kernels, const Linear& linear, ConstRows input, Rows output,
              Epilogue epilogue = {}) {
  Matmul matmul(kernels, 1, input.rows, linear.inputs);
  run_team(1, [&](Worker& worker) { matmul.run(worker, linear, input, output, epilogue); });
}

}  // namespace

TEST_CASE("a product is its slow twin's, for every kind of panel and size of tile") {
  const auto format =
      static_cast<PanelFormat>(GENERATE(range(0, static_cast<int>(coded_format(code_layouts.size())))));
  constexpr size_t inputs = 768;
  constexpr size_t outputs = 128;
  constexpr size_t most_rows = 67;
  RandomTensors tensors;
  tensors.add_linear("w", format, inputs, outputs);
  const Linear linear = tensors.store.linear("w", inputs, outputs);
  const slow::Dense twin(linear);
  const Rows x{tensors.add_floats("x", most_rows * inputs, -2, 2).data(), most_rows, inputs};
  for (const size_t rows : {1, 2, 3, 4, 5, 6, 7, 67}) {
    const slow::Vector expected = twin(wide(x[rows - 1]));
    const double size = std::sqrt(slow::Dense::dot(expected.data(), expected.data(), outputs) / outputs);
    for (const Kernels* kernels : usable_kernels()) {
      CAPTURE(format, kernels->name, rows);
      const Rows y{tensors.add_floats("y", rows * outputs, 0, 0).data(), rows, outputs};
      multiply(*kernels, linear, x.slice({0, rows}), y);
      CHECK(largest_difference(y[rows - 1], expected) < 6e-6 * size);
    }
  }
  for (const Kernels* kernels : usable_kernels()) {
    const std::span<float> column = tensors.add_floats("column", inputs, 0, 0);
    kernels->read_column(linear, 77, column.data());
    const slow::Vector expected = twin.column(77);
    CHECK(largest_difference(column, Values(expected.begin(), expected.end())) <=
          (is_rotated(format) ? 1e-7 : 0));
  }
}

// AVX2 adds these products in 16 bits, which the largest codes and inputs would overflow.
TEST_CASE("quantized products are the same bits on every CPU, however large the bytes") {
  const auto format = static_cast<PanelFormat>(GENERATE(
      range(static_cast<int>(PanelFormat::q8), static_cast<int>(coded_format(code_layouts.size())))));
  constexpr size_t inputs = 256;
  constexpr size_t rows = 24;
  RandomTensors tensors;
  tensors.add_linear("w", format, inputs, 64);
  std::ranges::fill(tensors.add_floats("w.gains", inputs, 0, 0), 1);
  tensors.add_floats("w.shifts", inputs, 0, 0);
  const Linear linear = tensors.store.linear("w", inputs, 64);
  // The first two columns get the greatest and the least codes.
  const std::span panel(const_cast<std::byte*>(linear.panels), panel_bytes(format, inputs));
  for (size_t input = 0; input < inputs && format != PanelFormat::q4; input += 32) {
    const bool coded = is_coded(format);
    std::byte* words =
        &panel[coded ? coded_panel(format).group_at(input) + coded_panel(format).multiple_bytes()
                     : 64 * input];
    for (size_t word = 0; word < (coded ? coded_panel(format).layout.bits : 8); ++word) {
      std::fill_n(words + 256 * word, 4, std::byte(coded ? 255 : 127));
      std::fill_n(words + 256 * word + 4, 4, std::byte(coded ? 0 : 129));
    }
  }
  if (format == PanelFormat::q8)
    std::ranges::copy(std::array{127 * 256, -127 * 256}, const_cast<int32_t*>(linear.sums));
  // Row r has a peak, and otherwise values from near it (r = 0) to small ones, of one sign or of both.
  const Rows x{tensors.add_floats("x", rows * inputs, 0, 0).data(), rows, inputs};
  for (size_t r = 0; r < rows; ++r) {
    const float reach = 1 - static_cast<float>(r - r % 3) / rows;
    for (float& value : x[r])
      value = r % 3 == 0 ? reach : r % 3 == 1 ? -reach : tensors.uniform(-reach, reach);
    x[r][r] = r % 3 == 1 ? -1 : 1;
    if (is_rotated(format)) choose_kernels().hadamard(x[r].data(), inputs);
  }
  const Rows expected{tensors.add_floats("expected", rows * 64, 0, 0).data(), rows, 64};
  multiply(*usable_kernels().back(), linear, x, expected);
  for (const Kernels* kernels : usable_kernels()) {
    CAPTURE(format, kernels->name);
    const std::span<float> y = tensors.add_floats("y", rows * 64, 0, 0);
    multiply(*kernels, linear, x, {y.data(), rows, 64});
    CHECK(std::ranges::equal(y, std::span(expected.data, y.size())));
  }
}

TEST_CASE("activations are right, and finite far from zero") {
  const Activation activation =
      GENERATE(Activation::relu, Activation::gelu_tanh, Activation::gelu_erf, Activation::silu);
  RandomTensors tensors;
  tensors.add_linear("w", PanelFormat::f32, 64, 256);
  const std::span<float> points = tensors.add_floats("w.bias", 256, -6, 6);
  std::ranges::copy(std::array{0.F, 12.F, -12.F, 100.F, -100.F, 1e4F, -1e4F, 1e30F, -1e30F}, points.begin());
  const std::span<float> zeros = tensors.add_floats("x", 64, 0, 0);
  const std::span<float> y = tensors.add_floats("y", 256, 0, 0);
  for (const Kernels* kernels : usable_kernels()) {
    multiply(*kernels, tensors.store.linear("w", 64, 256), {zeros.data(), 1, 64}, {y.data(), 1, 256},
             {activation});
    for (size_t i = 0; i < y.size(); ++i) {
      CAPTURE(activation, kernels->name, points[i]);
      CHECK(y[i] == Approx(slow::activated(activation, points[i])).epsilon(1e-6).margin(1e-6));
    }
  }
}

TEST_CASE("norms are their slow twins, and an overflow gives NaN") {
  const size_t size = GENERATE(1, 17, 64, 131);
  const bool centred = GENERATE(false, true);
  RandomTensors tensors;
  const Norm norm{size, 1e-5F, tensors.add_floats("weight", size, -2, 2).data(),
                  centred ? tensors.add_floats("bias", size, -1, 1).data() : nullptr};
  const std::span<float> out = tensors.add_floats("out", size, 0, 0);
  for (const Kernels* kernels : usable_kernels()) {
    CAPTURE(size, centred, kernels->name);
    const std::span<float> x = tensors.add_floats("x", size, -1e5F, 2e5F);
    kernels->normalize(norm, {x.data(), 1, x.size()}, {out.data(), 1, out.size()});
    CHECK(largest_difference(out, slow::normalized(norm, wide(x))) < 2e-6);
    x[0] = INFINITY;
    kernels->normalize(norm, {x.data(), 1, x.size()}, {out.data(), 1, out.size()});
    CHECK(std::isnan(out[size - 1]));
  }
}

TEST_CASE("attention is its slow twin, from either kind of cache") {
  const CacheFormat format{GENERATE(false, true), 128};
  const Range seen = GENERATE(Range{0, 1}, Range{0, 64}, Range{0, 150}, Range{61, 131});
  RandomTensors tensors;
  const Rows keys{tensors.add_floats("k", 150 * format.width, -2, 2).data(), 150, format.width};
  const Rows values{tensors.add_floats("v", 150 * format.width, -1, 1).data(), 150, format.width};
  const std::span<float> q = tensors.add_floats("q", format.width, -2, 2);
  slow::Vector weights;
  for (const size_t at : seen.indices())
    weights.push_back(0.125 * std::inner_product(q.begin(), q.end(), keys[at].begin(), 0.0));
  weights = slow::softmax(weights);
  slow::Vector z(format.width);
  for (const size_t at : seen.indices()) {
    for (size_t i = 0; i < z.size(); ++i) z[i] += weights[at - seen.begin] * values[at][i];
  }

  const std::array<PageId, 3> pages{2, 0, 1};
  const Buffer memory(pages.size() * format.bytes());
  const HeadCache cache{format, memory.as().data(), format.bytes(), pages.data()};
  const Buffer scratch(attention_scratch(keys.rows) * sizeof(float));
  const std::span<float> out = tensors.add_floats("out", keys.rows, 0, 0);
  const std::array queries{Query{q.data(), seen, out.data()}};
  const double tolerance = format.int8 ? 0.02 : 2e-6;
  for (const Kernels* kernels : usable_kernels()) {
    CAPTURE(format.int8, seen.begin, seen.end, kernels->name);
    kernels->store(cache, 0, keys, values);
    kernels->attend(cache, queries, 0.125F, scratch.as<float>().data());
    CHECK(largest_difference(out.first(z.size()), z) < tolerance);
    kernels->attention_weights(cache, queries, 0.125F, scratch.as<float>().data());
    CHECK(largest_difference(out.subspan(seen.begin, seen.size()), weights) < tolerance);
  }
}

TEST_CASE("the passes over logits are right at any length") {
  const size_t size = GENERATE(1, 15, 16, 17, 307);
  RandomTensors tensors;
  for (const Kernels* kernels : usable_kernels()) {
    CAPTURE(size, kernels->name);
    const std::span<float> x = tensors.add_floats("x", size, -20, -10).first(size);
    const auto top = std::ranges::max_element(x);
    CHECK(kernels->maximum(x) == *top);
    CHECK(kernels->find_at_least(x, *top) == static_cast<size_t>(top - x.begin()));
    CHECK(kernels->find_at_least(x, 0) == size);
    CHECK(kernels->sum(x) == Approx(std::accumulate(x.begin(), x.end(), 0.0)).epsilon(1e-6));

    const std::span<float> terms = tensors.add_floats("terms", size, 0, 0).first(size);
    const float total = kernels->exponentiate(x, *top, 1, terms.data());
    Values kept;
    for (float& term : terms) kept.push_back((term /= total) < 0.01F ? 0 : term);
    CHECK(largest_difference(terms, slow::softmax(wide(x))) < 5e-7);
    kernels->zero_below(terms, 0.01F);
    CHECK(largest_difference(terms, kept) == 0);
  }
}
