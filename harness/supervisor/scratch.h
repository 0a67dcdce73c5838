// A run's folder for checkpoints, meeting files and logs.
#pragma once

#include <filesystem>

#include "process/child.h"

namespace harness {

class Scratch {
 public:
  // Makes a new folder inside `parent`, or the system's temporary folder if that is empty.
  // Unless told to `keep` everything, removes it again but for the logs that are asked for.
  Scratch(const std::filesystem::path& parent, bool keep);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& root() const { return root_; }

  // A new, empty folder whose name starts with `kind`.
  std::filesystem::path make_folder(const std::string& kind);
  void discard(const std::filesystem::path& folder) const;

  std::filesystem::path log_folder() const { return root_ / "logs"; }
  void keep_logs() { keeps_logs_ = true; }

 private:
  std::filesystem::path root_;
  bool keeps_all_;
  bool keeps_logs_ = false;
  int folders_ = 0;
  std::optional<Child> cleaner_;  // Killed when the run ends in good order.
};

// The process that removes a Scratch's folder if its supervisor is killed.
[[noreturn]] void run_cleaner(Descriptor socket);

}  // namespace harness
