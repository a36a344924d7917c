#pragma once

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "attn_run/base/error.h"

namespace attn_run::server {

// A flag that poll(2) can wait for, together with a socket.
class Event {
 public:
  Event() : number_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (number_ < 0) fail_system("cannot make", "an event");
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event() { close(number_); }

  int number() const { return number_; }

  // Safe in a signal handler.
  void set() const { eventfd_write(number_, 1); }

  bool is_set() const {
    pollfd watched{number_, POLLIN, 0};
    return poll(&watched, 1, 0) > 0;
  }

  void clear() const {
    eventfd_t count = 0;
    eventfd_read(number_, &count);
  }

 private:
  int number_;
};

}  // namespace attn_run::server
