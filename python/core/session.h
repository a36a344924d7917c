// An engine with a thread that steps it. Python's threads submit jobs, so all of them share one batch.
#pragma once

#include <sys/types.h>

#include <optional>

#include "background.h"
#include "look.h"

namespace attn_run {
class Engine;
class Job;
class TextReader;
struct EngineOptions;
}  // namespace attn_run

namespace attn_run::python {

class Relay;

// What Python holds of a request that runs. Dropping it cancels the request.
class Ticket {
 public:
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket() { cancel(); }

  // Whether it is done or has a piece of text, after at most that long.
  bool wait(double seconds) const;
  // The oldest piece of a stream that has not been taken.
  std::optional<std::string> take_piece();
  void cancel();

  // For once it is done. They throw its Error if it failed.
  std::function<std::string()> result;  // JSON
  std::function<Look()> look;
  std::function<Floats()> vectors;  // end to end

 private:
  friend class Session;
  struct Mailbox;

  explicit Ticket(std::shared_ptr<const Session> session);
  Mailbox& mailbox() const;

  std::shared_ptr<const Session> session_;
  std::shared_ptr<Mailbox> mailbox_;
  std::vector<std::shared_ptr<Job>> jobs_;
};

// Keywords and rows are JSON objects. Any thread may call any member.
class Session : public std::enable_shared_from_this<Session> {
 public:
  // Its outcome is a Session.
  static Chore open(const std::string& keywords);

  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Then its thread is gone and its locks may be held, so only `reopen` may be called.
  bool was_forked() const;
  // A new session on the same weights.
  Chore reopen() const;

  const Engine& engine() const;
  std::string describe() const;
  size_t batch_size() const;
  bool wants_jobs() const;
  // How many jobs are not done.
  size_t running() const;

  bool reranks() const;
  TextReader text_reader(const std::string& keywords, bool embeds) const;
  // `rows` is a list of {"text", "pair"}. Errors number them from `first`, if there is one.
  std::unique_ptr<Ticket> read_texts(const TextReader& reader, const std::string& rows,
                                     std::optional<size_t> first) const;

  // `row` is its number from 1, if it is one of many that share a seed. The result lists the samples. With a
  // relay, it runs there, under its hooks.
  std::unique_ptr<Ticket> generate(const std::string& keywords, std::optional<uint64_t> row, bool streams,
                                   const Relay* relay) const;
  // `cite_keywords` are context, answer and top.
  std::unique_ptr<Ticket> cite(const std::string& keywords, const std::string& cite_keywords,
                               std::optional<uint64_t> row) const;
  std::unique_ptr<Ticket> attend(const std::string& keywords, const std::string& dump_keywords) const;
  std::unique_ptr<Ticket> score(const std::string& row, std::optional<bool> bos, bool truncate,
                                bool allow_special) const;

 private:
  struct Shared;

  explicit Session(std::shared_ptr<Shared> shared);
  std::unique_ptr<Ticket> start(std::vector<std::shared_ptr<Job>> jobs,
                                const std::function<std::string()>& new_text = nullptr,
                                const Relay* relay = nullptr) const;

  std::shared_ptr<Shared> shared_;  // with the thread
  pid_t process_;
};

}  // namespace attn_run::python
