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
  enum class Kind {
    write,
    resize,
    map,
    unmap,
    sync,
    sync_all,
    rename,
    open,
    make_folder,
    link,
    symlink,
    remove,
    // These change nothing, and are intercepted only in FileCallScope::reads_too.
    examine,
    list,
    close,
  };

  uint64_t id = 0;
  pid_t thread = 0;
  int number = 0;  // The system call's number.
  std::array<uint64_t, 6> arguments{};
  Kind kind = Kind::write;
  Fault::Point point = Fault::Point::write;

  // The descriptor that the call acts on, or -1 if it names its file by a path.
  int descriptor = -1;

  // The flags and mode of the call, as openat, mkdirat, unlinkat, linkat or renameat2 takes them.
  int flags = 0;
  mode_t mode = 0;

  // The file that the call acts on. For a rename this is the new name. It is absolute, and has no
  // symbolic link among its folders, except in FileCallScope::reads_too.
  std::string path;

  // For a rename or a hard link, the old name. Otherwise empty.
  std::string source;

  // True if the call itself changes no file: it maps or unmaps memory, or makes a folder that
  // exists. It is not set in FileCallScope::reads_too.
  bool changes_nothing = false;
};

// A range of addresses at which a process has mapped a file so that stores reach the file.
struct Mapping {
  uint64_t begin = 0;
  uint64_t end = 0;
  std::string path;
};
std::vector<Mapping> writable_mappings(pid_t process);

// Copies bytes out of another process. Returns false if they are not all there.
bool read_memory(pid_t thread, uint64_t address, void* out, size_t bytes);

// Returns the null-terminated string at that address, of at most PATH_MAX bytes.
std::string read_text(pid_t thread, uint64_t address);

// The position and the open(2) flags of another process's descriptor.
struct DescriptorState {
  uint64_t position = 0;
  int flags = 0;
};
DescriptorState descriptor_state(pid_t thread, int descriptor);

// Returns the process that the thread belongs to, or 0 if it is gone.
pid_t process_of(pid_t thread);

// Which calls a filter intercepts: only renames and hard links, all that change files, or also
// those that read or examine them. Starting Python makes thousands of the last kind, so their paths
// are not resolved.
enum class FileCallScope { renames, changes, reads_too };

// Returns the filter that makes a process wait at the calls in `scope`. Throws std::system_error.
SeccompFilter file_call_filter(FileCallScope scope);

// The stream of a filtered process's intercepted calls. Each call must be answered exactly once,
// with `proceed`, `fail`, `answer` or `give_descriptor`.
class FileCalls {
 public:
  // `listener` comes from `receive_listener`.
  explicit FileCalls(Descriptor listener, FileCallScope scope = FileCallScope::changes);

  // Waits up to `milliseconds` for the next call, and returns nothing if none comes.
  std::optional<FileCall> next(int milliseconds) const;

  // Lets the kernel make the call.
  void proceed(const FileCall& call) const;

  // Makes the call fail with the errno value `error`, without taking effect.
  void fail(const FileCall& call, int error) const;

  // Makes the call return `result`, although the kernel does not make it.
  void answer(const FileCall& call, int64_t result) const;

  // Makes an open call return a copy of `file`. Needs Linux 5.9. Throws std::system_error.
  void give_descriptor(const FileCall& call, Descriptor file) const;

 private:
  Descriptor listener_;
  FileCallScope scope_;
};

}  // namespace harness
