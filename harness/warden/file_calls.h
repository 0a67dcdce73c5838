// Seeing another process's calls that change files before they happen, through seccomp's user
// notifications (Linux 5.5). It covers every thread and child, whatever language they are in.
#pragma once

#include <optional>
#include <string>

#include "protocol/descriptor.h"
#include "scenario/case.h"

namespace harness {

// The thread waits in the call until it is answered.
struct FileCall {
  uint64_t id = 0;
  pid_t thread = 0;
  Fault::Point point = Fault::Point::write;
  std::string path;      // With no symbolic link among its folders; for a rename, the new name.
  bool is_idle = false;  // It makes a folder that exists.
};

class FileCalls {
 public:
  FileCalls();

  // Call this in the child, between fork and exec,
  void install() const;
  // and then this in the parent. Throws std::system_error where the system does not allow it.
  void connect();

  // Nothing if no call comes in that time.
  std::optional<FileCall> next(int milliseconds) const;

  void proceed(const FileCall& call) const;
  void fail(const FileCall& call, int error) const;

 private:
  Descriptor parent_end_;
  Descriptor child_end_;
  Descriptor listener_;
};

}  // namespace harness
