// OpenAI's chat completions and completions: bodies in, responses out. It knows neither HTTP nor batch files.
#pragma once

#include "attn_run/generate/answer.h"

namespace attn_run::openai {

// What a response needs of its request.
struct Form {
  bool is_chat = false;
  std::string model;  // as the body names it
  size_t choices_per_prompt = 1;
};

struct Call {
  Form form;
  std::vector<Request> requests;  // one for each prompt
};

// An Error that names the field, unless we can do all that the body asks.
Call parse(bool is_chat, const Json& body, const Request& defaults, const GenerationDefaults& suggested);

// Calls `start` for each of the response's choices in turn, with what its Answer is made from. `seed` is for
// a body that has none.
using StartChoice = std::function<void(const std::shared_ptr<const Plan>&, uint64_t seed, size_t sample)>;
void plan_choices(Call call, const Planner& planner, uint64_t seed, const StartChoice& start);

// One entry of `choices`. A streamed chunk has the same of Answer::take_new(), with `message` as `delta`.
Json choice(const Form& form, const Plan& plan, size_t index, const Result& result);

// From the answers to those choices. `number` makes its id.
Json response(const Form& form, uint64_t number, std::span<const std::shared_ptr<Answer>> answers);

}  // namespace attn_run::openai
