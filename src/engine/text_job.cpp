#include "attn_run/engine/text_job.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "attn_run/base/float_json.h"
#include "attn_run/base/json_object.h"
#include "attn_run/base/math.h"
#include "attn_run/jinja/template.h"
#include "pooling.h"

namespace attn_run {
namespace {

std::string choose_prefix(const Pipeline& pipeline, const TextSettings& settings) {
  if (settings.prefix && settings.prompt_name) fail_usage("`prefix` and `prompt_name` cannot both be given");
  if (!settings.prompt_name) return settings.prefix.value_or(pipeline.default_prompt);
  const auto found = pipeline.prompts.find(*settings.prompt_name);
  if (found != pipeline.prompts.end()) return found->second;
  Json names = Json::array();
  for (const auto& [name, text] : pipeline.prompts) names.push_back(name);
  fail_usage(
      "`prompt_name`: the model has no prompt {}{}. Give the text itself as `prefix`, such as 'query: '.",
      excerpt(*settings.prompt_name), names.empty() ? ", nor any other" : ", only " + excerpt(names));
}

void apply_settings(Pipeline& pipeline, const Model& model, TextTask task, const TextSettings& settings) {
  if (settings.max_length == 0U || settings.max_length > model.config().context) {
    fail_usage("`max_length`: expected 1 to {}, which the model's context holds, but found {}",
               model.config().context, *settings.max_length);
  }
  pipeline.max_length = settings.max_length.value_or(pipeline.max_length);
  if (task == TextTask::classify && (settings.dimensions || settings.normalize))
    fail_usage("`dimensions` and `normalize` are for embeddings");
  if (settings.dimensions == 0U || settings.dimensions > pipeline.dimensions) {
    fail_usage("`dimensions`: expected 1 to {}, which the model gives, but found {}", pipeline.dimensions,
               *settings.dimensions);
  }
  const bool is_cut = settings.dimensions && *settings.dimensions < pipeline.dimensions;
  pipeline.dimensions = settings.dimensions.value_or(pipeline.dimensions);
  const bool is_normalized =
      !pipeline.modules.empty() && pipeline.modules.back().kind == VectorModule::Kind::normalize;
  if (is_normalized && (is_cut || settings.normalize)) pipeline.modules.back().outputs = pipeline.dimensions;
  if (!is_normalized && settings.normalize)
    pipeline.modules.push_back({VectorModule::Kind::normalize, pipeline.dimensions});
}

}  // namespace

TextSettings TextSettings::from_json(const Json& object) {
  const JsonObject given(object);
  const auto find = [&]<class T>(const char* name, const T& /*type*/) {
    try {
      return given.find<T>(name);
    } catch (const Error& error) {
      throw Error(error.what(), Error::Kind::usage, name);
    }
  };
  return {find("prompt_name", std::string()), find("prefix", std::string()), find("max_length", size_t()),
          find("dimensions", size_t()), find("normalize", false).value_or(false)};
}

Json TextSettings::to_json() const {
  const auto or_null = [](const auto& setting) { return setting ? Json(*setting) : Json(); };
  return {{"prompt_name", or_null(prompt_name)},
          {"prefix", or_null(prefix)},
          {"max_length", or_null(max_length)},
          {"dimensions", or_null(dimensions)},
          {"normalize", normalize ? Json(true) : Json()}};
}

struct TextReader::State {
  State(std::shared_ptr<const Model> given, TextTask given_task, const TextSettings& settings)
      : model(std::move(given)),
        task(given_task),
        pipeline(read_pipeline(*model, task)),
        prefix(choose_prefix(pipeline, settings)) {
    apply_settings(pipeline, *model, task, settings);
    if (pipeline.is_chat) {
      chat.emplace(model->prompts.format().chat_template, jinja::Dialect::chat);
      const std::vector<TokenId> one = as_chat("a");
      const std::vector<TokenId> other = as_chat("b c");
      chat_ending = static_cast<size_t>(
          std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first - one.rbegin());
      return;
    }
    // This also finds a length that no text would fit in.
    const std::vector<TokenId> alone = in_setting("max_length", [&] { return encode("", std::nullopt).ids; });
    if (!pipeline.pools_prompt && !prefix.empty())
      unpooled = alone.size() - (!alone.empty() && model->tokenizer.is_special(alone.back()) ? 1 : 0);
  }

  std::vector<TokenId> as_chat(std::string_view text) const {
    Json data{{"messages", Json::array()}};
    if (!prefix.empty()) data["messages"].push_back({{"role", "system"}, {"content", prefix}});
    data["messages"].push_back({{"role", "user"}, {"content", text}});
    Json settings(model->prompts.format().special_tokens);
    settings["add_generation_prompt"] = false;
    constexpr std::string_view roles[] = {"system", "user"};
    const jinja::Rendered turns = chat->render({&data, &settings, roles});
    return model->tokenizer.encode(turns.text, {.add_special = false, .literal = turns.data});
  }

  EncodedInput encode(std::string_view text, std::optional<std::string_view> pair) const {
    if (!chat) return model->tokenizer.encode_input(prefix + std::string(text), pair, pipeline.max_length);
    if (pair) fail("this model reads a text as a chat's turn, and so takes no `pair`");
    EncodedInput input{as_chat(text)};
    if (input.ids.size() <= pipeline.max_length) return input;
    // The end of the turn stays, since that is where such a model is read.
    input.truncated = input.ids.size() - pipeline.max_length;
    const auto end = input.ids.end() - static_cast<ptrdiff_t>(std::min(chat_ending, pipeline.max_length));
    input.ids.erase(end - static_cast<ptrdiff_t>(input.truncated), end);
    return input;
  }

  // Where the pooling starts, or the class is read.
  size_t first_read(const std::vector<TokenId>& ids) const {
    if (task == TextTask::embed) return unpooled;
    size_t last = model->config().has(Stack::decoder) ? ids.size() - 1 : 0;
    while (last > 0 && ids[last] == pipeline.padding) --last;
    return last;
  }

  std::shared_ptr<const Model> model;
  TextTask task;
  Pipeline pipeline;
  std::string prefix;
  size_t unpooled = 0;  // tokens at the start
  std::optional<jinja::Template> chat;
  size_t chat_ending = 0;  // tokens after the user's text
};

TextReader::TextReader(std::shared_ptr<const Model> model, TextTask task, const TextSettings& settings)
    : state_(std::make_shared<State>(std::move(model), task, settings)) {}

TextTask TextReader::task() const { return state_->task; }
const Model& TextReader::model() const { return *state_->model; }
const Pipeline& TextReader::pipeline() const { return state_->pipeline; }

std::shared_ptr<TextJob> TextReader::job(std::string_view text, std::optional<std::string_view> pair,
                                         Hooks hooks) const {
  const Config& config = model().config();
  if (pipeline().needs_pair && !pair)
    fail("this model scores two texts together, such as a query and a passage. Give the second as `pair`.");
  EncodedInput input = state_->encode(text, pair);
  if (input.ids.size() <= state_->unpooled)
    fail("the text has no tokens, and this model adds none of its own");
  if (const TokenId highest = std::ranges::max(input.ids); highest >= config.vocabulary) {
    fail("the text has the token {}, which the tokenizer knows and the weights do not",
         excerpt(model().tokenizer.spelling(highest)));
  }
  const size_t first = state_->first_read(input.ids);
  std::shared_ptr<TextJob> made(new TextJob(*this));
  auto& sequence = made->add<PooledSequence>(
      std::move(input.ids), std::shared_ptr<const Pipeline>(state_, &pipeline()), first,
      task() == TextTask::embed ? config.width : config.outputs(), std::move(hooks));
  sequence.types = std::move(input.types);
  made->sequence_ = &sequence;
  made->values_ = &sequence.values;
  made->truncated_tokens_ = input.truncated;
  return made;
}

std::span<const float> TextJob::values() const {
  check();
  return *values_;
}

float TextJob::score() const {
  float value = values().front();
  squash(reader_.pipeline().activation, {&value, 1});
  return value;
}

Json TextJob::to_json() const {
  check();
  Json members = reader_.task() == TextTask::embed ? Json{{"tokens", tokens().size()}} : labels();
  if (truncated_tokens_ > 0) members["truncated_tokens"] = truncated_tokens_;
  return members;
}

Json TextJob::labels() const {
  const std::span<const float> logits = values();
  if (logits.size() == 1) return {{"score", float_json(score())}, {"logits", float_json(logits)}};
  const std::vector<std::string>& names = reader_.pipeline().labels;
  const Problem problem = reader_.pipeline().problem;
  const auto best = static_cast<size_t>(std::ranges::max_element(logits) - logits.begin());
  std::vector<float> shown(logits.begin(), logits.end());
  if (problem == Problem::multi_label) squash(Nonlinearity::sigmoid, shown);
  if (problem == Problem::single_label) {
    const auto odds = [&](double logit) { return math::exp(logit - logits[best]); };
    double total = 0;
    for (const float logit : logits) total += odds(logit);
    for (float& value : shown) value = static_cast<float>(odds(value) / total);
  }
  Json::object_t by_name;
  Json likely = Json::array();
  for (size_t i = 0; i < names.size(); ++i) {
    by_name.emplace_back(names[i], float_json(shown[i]));
    if (logits[i] > 0) likely.push_back(names[i]);
  }
  if (problem == Problem::regression) return {{"scores", by_name}, {"logits", float_json(logits)}};
  Json members{{"label", names[best]}};
  if (problem == Problem::multi_label) members["labels"] = likely;
  members.update({{"probs", by_name}, {"logits", float_json(logits)}});
  return members;
}

}  // namespace attn_run
