// Runs attn-run as a user would.
#pragma once

#include <sys/types.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "attn_run/base/json.h"
#include "files.h"

namespace attn_run::test {

using Arguments = std::vector<std::string>;

inline Arguments operator+(Arguments first, const Arguments& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Outcome {
  int status = 0;  // 128 + N after signal N
  std::string out;
  std::string err;

  // These throw, with stderr, unless the status is 0.
  const std::string& text() const;
  Json json() const { return parse_json(text()); }
  std::vector<Json> lines() const;
};

// A running command, whose stdout and stderr go to files. The first word is a path, or is looked up in PATH.
class Process {
 public:
  explicit Process(const Arguments& command, std::string_view input = "");
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  Outcome wait();

 private:
  TempFolder folder_;
  pid_t id_ = 0;
};

// The path of attn-run.
std::string program();

inline Outcome run(const Arguments& arguments, std::string_view input = "") {
  return Process(Arguments{program()} + arguments, input).wait();
}

// In `script`, "$0" is attn-run and "$1" and on are the arguments.
inline Outcome run_in_shell(const std::string& script, const Arguments& arguments = {}) {
  return Process(Arguments{"bash", "-c", script, program()} + arguments).wait();
}

}  // namespace attn_run::test
