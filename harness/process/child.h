// Starting, watching and killing a child process that runs in a session of its own and has a socket
// to its parent.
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
  // The program and its arguments. The program is looked up in PATH.
  std::vector<std::string> command;

  // Variables to add to the parent's environment. An empty value unsets the variable.
  std::map<std::string, std::string> environment;

  // The file to which stdout and stderr are appended. If unset, they are the parent's.
  std::optional<std::string> log;

  // If true, the kernel kills the child when the thread that started it exits.
  bool dies_with_parent = false;

  // If set, runs in the new process just before it executes its program.
  std::function<void()> prepare;
};

// Owns a child process, and kills it when destroyed. The new process changes its environment
// between fork and exec, so no other thread may be changing the environment while a child starts.
class Child {
 public:
  // Starts the child, which gets its end of the socket from `inherited_socket`. Throws
  // std::system_error if the program cannot be started.
  explicit Child(const ChildOptions& options);

  // Adopts a process that is already a child of this one and that will start its own session.
  // `socket` is connected to that process.
  Child(pid_t pid, Descriptor socket);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill(); }

  pid_t pid() const { return pid_; }
  Channel& channel() { return *channel_; }

  // Waits up to `seconds` for the child to end. Returns how it ended, as in "exited with status 1",
  // or nothing if it is still running.
  std::optional<std::string> wait(double seconds) const;

  // Sends a signal to the child's process group, which includes the processes that it started.
  void signal(int number) const;

  // Kills the child and its process group, and waits until the child is gone.
  void kill() const;

 private:
  void watch(Descriptor socket);

  pid_t pid_ = 0;

  // A pidfd that becomes readable when the child exits. Negative if the kernel has no pidfds.
  Descriptor exit_;

  std::optional<Channel> channel_;
};

// LLVM's OpenMP runtime, which PyTorch may use, keeps a file in /dev/shm for each process, and
// removes it only at an orderly exit. This removes the file of a process that has not had one.
void remove_openmp_registration(pid_t pid);

// Opens a file for appending, and creates it if need be. Throws std::system_error.
Descriptor open_log(const std::string& file);

// Returns the socket that the parent passed to this process through kSocketVariable. Call it only
// once, since the result owns the descriptor. Throws if there is no such socket.
Descriptor inherited_socket();

}  // namespace harness
