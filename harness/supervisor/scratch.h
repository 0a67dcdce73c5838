// A run's temporary folder, which holds checkpoints, logs and the files through which ranks meet.
#pragma once

#include <atomic>
#include <filesystem>

#include "process/child.h"

namespace harness {

// Thread-safe.
class Scratch {
 public:
  // Makes a new folder inside `parent`, or inside the system's temporary folder if `parent` is
  // empty. The destructor removes it, unless `keep` is true or `keep_logs` has been called. Throws
  // std::system_error.
  Scratch(const std::filesystem::path& parent, bool keep);
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& root() const { return root_; }

  // Makes and returns a new, empty subfolder whose name starts with `kind`.
  std::filesystem::path make_folder(const std::string& kind);

  // Removes `folder`, unless everything is to be kept.
  void discard(const std::filesystem::path& folder) const;

  std::filesystem::path log_folder() const { return root_ / "logs"; }

  // Makes the logs outlast the run, for a message that refers to them.
  void keep_logs() { keeps_logs_ = true; }

 private:
  std::filesystem::path root_;
  bool keeps_all_;
  std::atomic<bool> keeps_logs_ = false;
  std::atomic<int> folders_ = 0;

  // The process that runs `run_cleaner`. When the run ends normally, it is killed before it acts.
  std::optional<Child> cleaner_;
};

// The body of the cleaner process, which removes a Scratch's folder if the supervisor is killed. It
// reads the folder's path from `socket`, and then waits for the socket to close.
[[noreturn]] void run_cleaner(Descriptor socket);

}  // namespace harness
