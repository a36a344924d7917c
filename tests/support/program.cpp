#include "program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "attn_run/base/error.h"
#include "attn_run/base/input_file.h"

namespace attn_run::test {

const std::string& Outcome::text() const {
  if (status != 0) fail("exit status {}: {}", status, err);
  return out;
}

std::vector<Json> Outcome::lines() const {
  std::vector<Json> values;
  std::istringstream stream(text());
  for (std::string line; std::getline(stream, line);) values.push_back(parse_json(line));
  return values;
}

Process::Process(const Arguments& command, std::string_view input) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, folder_.write("in", input).c_str(), O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, folder_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, folder_.write("err", "").c_str(), O_WRONLY, 0);
  Arguments words = command;
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  errno = posix_spawnp(&id_, pointers[0], &files, nullptr, pointers.data(), environ);
  if (errno != 0) fail_system("cannot start", command[0]);
  posix_spawn_file_actions_destroy(&files);
}

Process::~Process() {
  if (id_ == 0) return;
  signal(SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::signal(int number) const {
  if (id_ != 0) kill(id_, number);
}

Outcome Process::wait() {
  int status = 0;
  waitpid(std::exchange(id_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_bytes(folder_ / "out"),
          read_bytes(folder_ / "err")};
}

std::string program() { return ATTN_RUN_PROGRAM; }

}  // namespace attn_run::test
