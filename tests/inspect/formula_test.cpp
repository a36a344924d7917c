#include "attn_run/inspect/formula.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "attn_run/base/error.h"
#include "attn_run/base/hash.h"
#include "attn_run/base/memory.h"
#include "attn_run/kernels/kernels.h"
#include "support/catch.h"
#include "support/decoding.h"

using namespace attn_run;
using namespace attn_run::test;

namespace {

using List = std::vector<double>;

Formula parse(const std::string& fields) { return parse_formula(parse_json("{" + fields + "}")); }

// With variance 1, and exact in f32.
Numbers random_numbers(size_t rows, size_t columns, uint64_t seed) {
  Numbers numbers(rows, List(columns));
  for (size_t i = 0; i < rows * columns; ++i) {
    const double uniform = static_cast<double>(random_bits(seed, i) >> 11) * 0x1p-52 - 1;
    numbers[i / columns][i % columns] = static_cast<float>(uniform * std::sqrt(3.0));
  }
  return numbers;
}

const std::string three_tokens = R"("q":[[0],[0],[0]],"k":[[1],[2],[3]],"v":[[3],[6],[12]])";

}  // namespace

TEST_CASE("the worked example comes out") {
  const Formula formula = parse(R"("q":[[1,0.5]],"k":[[1,0.2],[0.2,1]],"v":[[1,0],[0,1]])");
  CHECK(largest_difference(formula.scores(0, 0), List{1.1, 0.7}) < 1e-12);
  CHECK(largest_difference(formula.scaled(0, 0), List{0.778, 0.495}) < 5e-4);
  CHECK(largest_difference(formula.weights(0, 0), List{0.570, 0.430}) < 5e-4);
  CHECK(formula.blend() == Numbers{formula.weights(0, 0)});
}

TEST_CASE("a key is seen only if every mask allows it, and a row with none gives zeros") {
  CHECK(parse(three_tokens).blend() == Numbers{{7}, {7}, {7}});
  CHECK(parse(three_tokens + R"(,"causal":true)").blend() == Numbers{{3}, {4.5}, {7}});
  CHECK(parse(three_tokens + R"(,"key_mask":[true,false,true])").blend() == Numbers{{7.5}, {7.5}, {7.5}});
  const Formula all =
      parse(three_tokens + R"(,"causal":true,"key_mask":[0,1,1],"mask":[[1,1,1],[1,1,1],[1,0,1]])");
  CHECK(all.blend() == Numbers{{0}, {6}, {12}});
  CHECK(all.weights(0, 0) == List{0, 0, 0});
}

TEST_CASE("projections apply from the right, and memory supplies keys and values") {
  const Formula formula = parse(R"("x":[[1,2]],"memory":[[1],[-1],[2]],"w_q":[[1,0],[3,1]],"w_k":[[1,2]],)"
                                R"("w_v":[[5,6,7,8]],"heads":2,"scale":1000)");
  CHECK(formula.scores(0, 0) == List{7, -7, 14});
  CHECK(formula.scores(1, 0) == List{4, -4, 8});
  CHECK(formula.blend() == Numbers{{10, 12, 14, 16}});
}

TEST_CASE("the default scale brings the deviation of scores from sqrt(d) to 1") {
  const size_t size = GENERATE(4, 64, 1024);
  const Json keys = random_numbers(40, size, 2);
  const Formula formula = parse_formula({{"q", random_numbers(40, size, 1)}, {"k", keys}, {"v", keys}});
  double squares = 0;
  for (size_t query = 0; query < 40; ++query) {
    for (const double score : formula.scaled(0, query)) squares += score * score;
  }
  CHECK(std::sqrt(squares / 1600) == Approx(1).margin(0.1));
}

TEST_CASE("the plain loop agrees with the fast kernel") {
  constexpr size_t length = 70;
  constexpr size_t size = 24;
  constexpr size_t head = 1;
  const size_t window = GENERATE(0, 9);
  Formula formula{.q = random_numbers(length, 2 * size, 1),
                  .k = random_numbers(length, 2 * size, 2),
                  .v = random_numbers(length, 2 * size, 3),
                  .heads = 2,
                  .scale = 0.5,
                  .causal = true};
  for (size_t query = 0; query < length && window > 0; ++query) {
    std::vector<bool>& row = formula.mask.emplace_back();
    for (size_t key = 0; key < length; ++key) row.push_back(key + window > query);
  }
  const Numbers z = formula.blend();

  const Kernels& kernels = choose_kernels();
  const CacheFormat format{.width = padded(size)};
  const Buffer pages(2 * format.bytes());
  const Buffer scratch(attention_scratch(length) * sizeof(float));
  const HeadCache cache{format, pages.as().data(), format.bytes()};
  for (size_t position = 0; position < length; ++position) {
    alignas(64) float q[panel_width] = {}, k[panel_width] = {}, v[panel_width] = {}, out[panel_width];
    std::copy_n(&formula.q[position][head * size], size, q);
    std::copy_n(&formula.k[position][head * size], size, k);
    std::copy_n(&formula.v[position][head * size], size, v);
    kernels.store(cache, position, {k, 1, cache.format.width}, {v, 1, cache.format.width});
    Query query{q, visible_keys(position, window), out};
    kernels.attend(cache, {&query, 1}, 0.5, scratch.as<float>().data());
    CHECK(largest_difference(std::span(out, size), std::span(z[position]).last(size)) < 1e-5);
    Values weights(length);
    query.out = weights.data();
    kernels.attention_weights(cache, {&query, 1}, 0.5, scratch.as<float>().data());
    CHECK(largest_difference(weights, formula.weights(head, position)) < 1e-6);
  }
}

TEST_CASE("input that does not fit together is refused by name") {
  const auto [fields, message] = GENERATE(table<std::string, std::string>({
      {R"("q":[[1]],"k":[[1]])", "v is missing"},
      {R"("q":[1,2],"k":[[1]],"v":[[1]])", "q is [1,2], but must be rows of numbers"},
      {R"("q":[[1],[1,2]],"k":[[1]],"v":[[1]])", "q[1] is [1,2], but must be a list of 1"},
      {R"("q":[[1]],"k":[["1"]],"v":[[1]])", R"(k[0][0] is "1", but must be a number)"},
      {R"("q":[[1,2]],"k":[[1]],"v":[[1]])", "q has 2 columns and k has 1"},
      {R"("q":[[1]],"k":[[1]],"v":[[1],[2]])", "k has 1 rows and v has 2"},
      {R"("x":[[1,2]],"w_q":[[1,2]],"w_k":[[1]],"w_v":[[1]])", "w_q has 1 rows, but must have 2"},
      {R"("q":[[1e200]],"k":[[1e200]],"v":[[1]])", "too large"},
      {three_tokens + R"(,"x":[[1]])", "q and x cannot go together"},
      {three_tokens + R"(,"casual":true)", R"(the key "casual" is unknown)"},
      {three_tokens + R"(,"heads":2)", "must divide"},
      {three_tokens + R"(,"heads":0)", "a whole number from 1"},
      {three_tokens + R"(,"key_mask":[true])", "one for each key"},
      {three_tokens + R"(,"key_mask":[0,-1e9,0])", "key_mask[1]"},
      {three_tokens + R"(,"mask":[[1,1,1]])", "one for each query"},
      {three_tokens + R"(,"w_o":[[1],[2]])", "w_o has 2 rows, but must have 1"},
  }));
  CHECK_THROWS_WITH(parse(fields).blend(), mentions(message));
}

TEST_CASE("more than 2^26 cells are refused") {
  const Json rows = Numbers(8192, List{1, 1});
  CHECK_NOTHROW(parse_formula({{"q", rows}, {"k", rows}, {"v", rows}}));
  CHECK_THROWS_WITH(parse_formula({{"q", rows}, {"k", rows}, {"v", rows}, {"heads", 2}}), mentions("2^26"));
}
