// Seeing another process's calls that change files before they happen, through seccomp's user
// notifications (Linux 5.5). It covers every thread and child, whatever language they are in.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "protocol/descriptor.h"
#include "scenario/case.h"

namespace harness {

// The thread waits in the call until it is answered.
struct FileCall {
  uint64_t id = 0;
  pid_t thread = 0;
  int number = 0;  // Of the system call.
  std::array<uint64_t, 6> arguments{};
  Fault::Point point = Fault::Point::write;
  std::string path;    // With no symbolic link among its folders; for a rename, the new name.
  std::string source;  // The old name of a rename or a hard link.
  bool is_idle =
      false;  // It changes nothing itself: it maps memory, or makes a folder that exists.
};

// A file that a process has mapped so that its stores reach the file.
struct Mapping {
  uint64_t begin = 0;
  uint64_t end = 0;
  std::string path;
};
std::vector<Mapping> writable_mappings(pid_t process);

class FileCalls {
 public:
  enum class Scope { renames, all };

  FileCalls();

  // Call this in the child, between fork and exec,
  void install(Scope scope) const;
  // and then this in the parent. Throws std::system_error where the system does not allow it.
  void connect();

  // Nothing if no call comes in that time.
  std::optional<FileCall> next(int milliseconds) const;

  void proceed(const FileCall& call) const;
  void fail(const FileCall& call, int error) const;
  void answer(const FileCall& call, int64_t result) const;  // As if the call had been made.

 private:
  Descriptor parent_end_;
  Descriptor child_end_;
  Descriptor listener_;
};

}  // namespace harness
