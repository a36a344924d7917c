// The workload of `batch`: each row is a request, fills a template, or is an OpenAI batch line.
#pragma once

#include <functional>

#include "attn_run/batch/workload.h"
#include "attn_run/generate/answer.h"

namespace attn_run::batch {

// Watches one answer, and writes files about it.
class Witness {
 public:
  virtual ~Witness() = default;
  virtual Watcher watcher() = 0;

  // The most memory that it and its answer take. It takes none before the answer starts.
  virtual uint64_t most_bytes() const = 0;

  // Returns the files' paths, once they are complete. An Error stops the whole run.
  virtual std::vector<std::string> write(const Answer& answer) = 0;
};

// `name` is unique in the input and safe as a file name. An Error fails this line alone.
using MakeWitness = std::function<std::unique_ptr<Witness>(const Plan& plan, const std::string& name)>;

struct RequestOptions {
  Request defaults;                            // without a prompt's content
  std::optional<std::string> prompt_template;  // Jinja source
  Keep keep;
  std::optional<std::string> truncate;  // a field's name
  bool drew_seed = false;  // that of `defaults` is random, so the one that the output file records goes first

  MakeWitness make_witness;
  uint64_t witness_bytes = 0;                             // for all that are at work; one may always be
  std::function<bool(const std::string& path)> has_file;  // whether what a witness wrote is still there
};

// The model must outlive it.
std::unique_ptr<Workload> make_request_workload(const Model& model, RequestOptions options);

}  // namespace attn_run::batch
