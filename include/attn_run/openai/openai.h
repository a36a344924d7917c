// OpenAI's completions, chat completions and responses: bodies in, responses out. It knows neither HTTP nor
// batch files.
#pragma once

#include "attn_run/generate/answer.h"

namespace attn_run::openai {

enum class Endpoint { completions, chat, responses };

// How tool calls are read out of an answer's text.
struct ToolUse {
  std::vector<std::string> names;  // that may be called; with none, all text is content
  bool bare = false;               // the whole text may be a call's JSON, with no tags around it
};

// What a response needs of its request.
struct Form {
  Endpoint endpoint = Endpoint::completions;
  std::string model;  // as the body names it
  size_t choices_per_prompt = 1;
  ToolUse tools;
  bool streams_usage = false;
  std::shared_ptr<const Json> repeated;  // the settings that /v1/responses gives back
};

struct Call {
  Form form;
  std::vector<Request> requests;  // one for each prompt
};

// An Error that names the field, unless we can do all that the body asks.
Call parse(Endpoint endpoint, const Json& body, const Request& defaults, const Model& model,
           size_t max_choices = 65536);

// Calls `start` for each of the response's choices in turn, with what its Answer is made from. `seed` is for
// a body that has none.
using StartChoice = std::function<void(const std::shared_ptr<const Plan>&, uint64_t seed, size_t sample)>;
void plan_choices(Call call, const Planner& planner, uint64_t seed, const StartChoice& start);

// All that tells two responses to the same body apart.
struct Stamp {
  uint64_t number = 0;  // makes its ids
  int64_t created = 0;  // seconds since 1970
};

// One for each choice.
using Answers = std::span<const std::shared_ptr<Answer>>;

// Once the answers are done.
Json response(const Form& form, const Stamp& stamp, Answers answers);

}  // namespace attn_run::openai
