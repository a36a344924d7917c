#pragma once

#include <utility>

#include "attn_run/openai/openai.h"

namespace attn_run::openai {

// A response as server-sent events. Their parts add up to what response() gives.
class Stream {
 public:
  virtual ~Stream() = default;

  // `piece` is from take_new() of the answer at `index`. The stream ends with the last piece of all.
  virtual void add(size_t index, const Result& piece, bool is_last) = 0;

  // Ends it early. `body` is {"error": ...}.
  virtual void add_error(const Json& body) = 0;

  // The text of the events since the last call.
  std::string take_events() { return std::exchange(events_, {}); }

 protected:
  std::string events_;
};

// The form and the answers must outlive it.
std::unique_ptr<Stream> make_stream(const Form& form, const Stamp& stamp, Answers answers);

}  // namespace attn_run::openai
