// Intercepting the system calls with which another process changes files, before they take effect.
// This uses seccomp's user notifications (Linux 5.5), so it covers every thread and child of the
// process, whatever language they are written in.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "process/seccomp_filter.h"
#include "protocol/descriptor.h"
#include "scenario/case.h"

namespace harness {

// An intercepted system call. The calling thread is blocked until FileCalls answers it.
struct FileCall {
  uint64_t id = 0;
  pid_t thread = 0;
  int number = 0;  // The system call's number.
  std::array<uint64_t, 6> arguments{};
  Fault::Point point = Fault::Point::write;

  // The file that the call acts on, with no symbolic link among its folders. For a rename this is
  // the new name.
  std::string path;

  // For a rename or a hard link, the old name. Otherwise empty.
  std::string source;

  // True if the call itself changes no file: it maps or unmaps memory, or makes a folder that
  // exists.
  bool changes_nothing = false;
};

// A range of addresses at which a process has mapped a file so that stores reach the file.
struct Mapping {
  uint64_t begin = 0;
  uint64_t end = 0;
  std::string path;
};
std::vector<Mapping> writable_mappings(pid_t process);

// Which calls a filter intercepts: only renames and hard links, or all that change files.
enum class FileCallScope { renames, all };

// Returns the filter that makes a process wait at the calls in `scope`. Throws std::system_error.
SeccompFilter file_call_filter(FileCallScope scope);

// The stream of a filtered process's intercepted calls. Each call must be answered exactly once,
// with `proceed`, `fail` or `answer`.
class FileCalls {
 public:
  // `listener` comes from `receive_listener`.
  explicit FileCalls(Descriptor listener) : listener_(std::move(listener)) {}

  // Waits up to `milliseconds` for the next call, and returns nothing if none comes.
  std::optional<FileCall> next(int milliseconds) const;

  // Lets the kernel make the call.
  void proceed(const FileCall& call) const;

  // Makes the call fail with the errno value `error`, without taking effect.
  void fail(const FileCall& call, int error) const;

  // Makes the call return `result`, although the kernel does not make it.
  void answer(const FileCall& call, int64_t result) const;

 private:
  Descriptor listener_;
};

}  // namespace harness
