// A child process in a session of its own, with a socket to its parent.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "protocol/channel.h"

namespace harness {

struct ChildOptions {
  std::vector<std::string> command;                // The program is looked up in PATH.
  std::map<std::string, std::string> environment;  // Added to the parent's; "" unsets.
  std::optional<std::string> log;                  // Takes stdout and stderr.
  bool dies_with_parent = false;
  std::function<void()> prepare;  // Runs in the new process, last before its program.
};

// Start children while the process has one thread.
class Child {
 public:
  // The child finds its end of the socket through kSocketVariable. Throws if it cannot be started.
  explicit Child(const ChildOptions& options);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  pid_t pid() const { return pid_; }
  Channel& channel() { return *channel_; }

  // How it ended, as in "exited with status 1", if it does so within that time.
  std::optional<std::string> wait(double seconds) const;

  // Signals it and all that it started.
  void signal(int number) const;

  // Kills it and all that it started, and waits until it is gone.
  void kill() const;

 private:
  pid_t pid_ = 0;
  Descriptor exit_;
  std::optional<Channel> channel_;
};

// The socket that a parent gave this process.
Descriptor inherited_socket();

}  // namespace harness
