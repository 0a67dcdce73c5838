// Detecting a rank's stores into memory-mapped files, so that a fault can interrupt them.
#pragma once

#include <map>
#include <string>

#include "faults/file_calls.h"

namespace harness {

// No system call announces a store into a mapping. So this keeps a copy of each mapped file, and
// finds stores afterwards by comparing the two at the rank's next intercepted call of any kind.
//
// Not thread-safe.
class MappedWrites {
 public:
  // Watches the file from now on, even if it is renamed.
  void watch(const std::string& path);
  void clear() { files_.clear(); }

  // Returns the path of a file that stores have changed since the last check, or "" if there is
  // none.
  std::string find_changed_file();

  // Undoes the second half of the change, as if the rank had died halfway through it. Call it only
  // directly after `find_changed_file` has returned a path.
  void tear() const;

  // Call this for each system call that is allowed to proceed, so that the change which the call
  // itself makes is not mistaken for a store.
  void note(const FileCall& call);

 private:
  struct File {
    Descriptor descriptor;

    // The contents at the last check. Unset while a system call may be changing them.
    std::optional<std::string> bytes;
  };

  std::map<std::string, File> files_;

  // The file that was last found changed, and its contents before that change.
  const File* changed_ = nullptr;
  std::string before_;
};

}  // namespace harness
