// Hooks that are written in Python. The model's threads never touch Python, so at each hooked site the step
// stops, and hands a copy of the rows to the Python thread that asked for the step. That thread calls the
// hook as it would any function, and then lets the step go on with what the copy holds.
//
// A relay has a runner of its own, on the session's weights, which steps only while Python waits for it. So a
// slow hook holds up no other request, and a hook may itself call the model.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "background.h"

namespace attn_run {
class Hook;
class Job;
}  // namespace attn_run

namespace attn_run::python {

// One thread at a time may use it.
class Relay {
 public:
  struct Visit {
    size_t list = 0;  // which of the lists of sites asked for it
    std::string site;
    size_t layer = 0;
    std::vector<uint32_t> positions;
    std::shared_ptr<Floats> values;  // [positions, columns], without padding
  };

  // Each of `site_lists` is as --sites. Lists that name the same site are served in their order.
  Relay(std::shared_ptr<const Session> session, const std::vector<std::string>& site_lists);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { close(); }

  // A job's editor, and where that job must be submitted.
  std::shared_ptr<Hook> hook() const;
  void submit(std::shared_ptr<Job> job) const;

  // Ends the last visit, or starts a step if none is running. Then waits, for at most that long, for the next
  // visit or the step's end.
  std::optional<Visit> advance(double seconds);
  bool is_stepping() const;
  // Abandons all its jobs.
  void close();

  // Submits a job that only reads a request's prompt and then `output`, and keeps the logits of its last row
  // or of all.
  void read(const std::string& keywords, const std::vector<int64_t>& output, bool only_last);
  bool has_read() const;
  // For once it has. JSON of the text's tokens and the logits' shape; throws the job's Error if it failed.
  std::string header() const;
  std::shared_ptr<Floats> logits() const { return logits_; }

 private:
  struct Channel;

  std::shared_ptr<const Session> session_;
  std::shared_ptr<Channel> channel_;
  std::shared_ptr<Job> reading_;
  std::string header_;
  std::shared_ptr<Floats> logits_;
};

// As `lens --json`. `rows` is {"rows": [{"request", "answer", "wrong"}, ...]}, and not empty.
Chore look_through_lens(std::shared_ptr<const Session> session, const std::string& rows, size_t top);

}  // namespace attn_run::python
