// Stores into mapped files, which no system call announces. They are found afterwards, by comparing
// each such file with a copy, at the rank's next call of any kind.
#pragma once

#include <map>
#include <string>

#include "faults/file_calls.h"

namespace harness {

class MappedWrites {
 public:
  // Watches the file from now on, under whatever name it gets.
  void watch(const std::string& path);
  void clear() { files_.clear(); }

  // The path of a file that has changed since it was last looked at, or "".
  std::string look();

  // Undoes the second half of the change that `look` has just found, as if the rank had died there.
  void tear() const;

  // Call this for each call that goes ahead, so that its own change is not taken for a store.
  void note(const FileCall& call);

 private:
  struct File {
    Descriptor descriptor;
    std::optional<std::string> bytes;  // Unset while a system call may be changing them.
  };

  std::map<std::string, File> files_;
  const File* changed_ = nullptr;
  std::string before_;
};

}  // namespace harness
