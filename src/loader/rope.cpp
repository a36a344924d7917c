#include "rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "attn_run/base/error.h"
#include "attn_run/base/math.h"

namespace attn_run {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

// Each scaling slows a frequency by the factor, to a degree from 0 to 1.
void slow_down(float& frequency, double factor, double degree) {
  degree = std::clamp(degree, 0.0, 1.0);
  frequency = static_cast<float>(frequency * (1 - degree) + frequency / factor * degree);
}

// By how many turns a pair makes over the original context.
void scale_as_llama3(Frequencies& frequencies, const JsonObject& rope, double factor, double original) {
  const auto few_turns = rope.need<double>("low_freq_factor");
  const auto many_turns = rope.need<double>("high_freq_factor");
  for (float& frequency : frequencies.values) {
    slow_down(frequency, factor, (many_turns - original * frequency / full_turn) / (many_turns - few_turns));
  }
}

// The same, but in a straight line over the pairs' indices, and with a greater amplitude.
void scale_as_yarn(Frequencies& frequencies, const JsonObject& rope, double factor, double original,
                   double base) {
  const auto pairs = static_cast<double>(frequencies.values.size());
  const auto pair_with = [&](std::string_view key, double usual_turns) {
    const double turns = rope.get(key, 0.0);
    return pairs * math::log(original / ((turns != 0 ? turns : usual_turns) * full_turn)) / math::log(base);
  };
  double low = pair_with("beta_fast", 32);
  double high = pair_with("beta_slow", 1);
  if (rope.get("truncate", true)) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, 2 * pairs - 1);
  for (size_t i = 0; i < frequencies.values.size(); ++i) {
    slow_down(frequencies.values[i], factor,
              (static_cast<double>(i) - low) / (high == low ? 0.001 : high - low));
  }

  const auto growth = [&](double rate) { return factor <= 1 ? 1 : 0.1 * rate * math::log(factor) + 1; };
  const double rate = rope.get("mscale", 0.0);
  const double overall_rate = rope.get("mscale_all_dim", 0.0);
  const double amplitude = rate != 0 && overall_rate != 0 ? growth(rate) / growth(overall_rate) : growth(1);
  frequencies.amplitude = static_cast<float>(rope.get("attention_factor", amplitude));
}

// Each pair has a divisor of its own for short sequences, and another for long ones.
void scale_as_longrope(Frequencies& frequencies, const JsonObject& rope, double factor, size_t original) {
  const auto divided = [&](std::string_view key) {
    const auto divisors = rope.need<std::vector<double>>(key);
    std::vector<float> values = frequencies.values;
    if (divisors.size() != values.size())
      fail("{} has {} entries, but the model has {} rotary frequencies", key, divisors.size(), values.size());
    for (size_t i = 0; i < values.size(); ++i) values[i] /= static_cast<float>(divisors[i]);
    return values;
  };
  if (original < 2) fail("original_max_position_embeddings is {}, but must be at least 2", original);
  frequencies.long_values = divided("long_factor");
  frequencies.values = divided("short_factor");
  frequencies.short_length = original;
  const double growth =
      factor <= 1 ? 1 : std::sqrt(1 + math::log(factor) / math::log(static_cast<double>(original)));
  frequencies.amplitude = static_cast<float>(rope.get("attention_factor", growth));
}

}  // namespace

Frequencies plain_frequencies(double base, size_t channels) {
  if (!(base > 1)) fail("the rope base is {}, but must be above 1", base);
  if (channels > 1 << 17) fail("{} channels are too many to encode positions in", with_commas(channels));
  Frequencies frequencies;
  for (size_t channel = 0; channel < channels; channel += 2) {
    const float exponent = static_cast<float>(channel) / static_cast<float>(channels);
    frequencies.values.push_back(1 / static_cast<float>(math::pow(base, exponent)));
  }
  return frequencies;
}

Frequencies rope_frequencies(const Rope& given, size_t channels, size_t& context) {
  const std::optional<JsonObject>& rope = given.scaling;
  if (!rope) return plain_frequencies(given.base, channels);
  for (const char* layer_type : {"full_attention", "sliding_attention"}) {
    if (rope->raw(layer_type) != nullptr) rope->refuse(layer_type, "one rope for all this family's layers");
  }
  const double base = rope->get("rope_theta", given.base);
  Frequencies frequencies = plain_frequencies(base, channels);
  const std::string_view type_key = rope->raw("rope_type") != nullptr ? "rope_type" : "type";
  const auto type = rope->get<std::string>(type_key, "default");
  if (type == "default") return frequencies;
  if (type != "linear" && type != "llama3" && type != "yarn" && type != "longrope")
    rope->refuse(type_key, "default, linear, llama3, yarn and longrope");

  const auto original = static_cast<double>(
      given.original_context.value_or(rope->get("original_max_position_embeddings", context)));
  if (type == "longrope") {
    scale_as_longrope(frequencies, *rope, rope->get("factor", static_cast<double>(context) / original),
                      static_cast<size_t>(original));
    return frequencies;
  }
  const double factor = type == "yarn" ? rope->get("factor", static_cast<double>(context) / original)
                                       : rope->need<double>("factor");
  if (!(factor >= 1 && factor <= 1e6)) rope->refuse("factor", "1 to a million");
  if (type == "linear") {
    for (float& frequency : frequencies.values) slow_down(frequency, factor, 1);
  } else if (type == "llama3") {
    scale_as_llama3(frequencies, *rope, factor, original);
  } else {
    scale_as_yarn(frequencies, *rope, factor, original, base);
    context = std::max(context, static_cast<size_t>(original * factor));
  }
  return frequencies;
}

}  // namespace attn_run
