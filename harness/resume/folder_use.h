// What a start of the program has read from {out}, and what it has written there.
//
// A start can depend only on what it has read. So if two states of the folder agree in all of that,
// the program does the same in both, and one start speaks for the two.
#pragma once

#include <set>

#include "resume/folder_timeline.h"
#include "resume/program_start.h"

namespace harness::resume {

// How much a start has learned of a path. Each kind includes those before it, but for the last two,
// which are about folders.
enum class Reading {
  kind,      // Whether it exists, and as what.
  size,      // Of a file that it has examined or appended to. That of a log does not count.
  contents,  // Of a file that it has opened.
  names,     // The names in a folder.
  tree,      // Everything in a folder that it has renamed.
};

class FolderUse {
 public:
  // Call it for each event but reports, before the call takes effect. `step` is the number of steps
  // that the caller has taken.
  void note(const ProgramEvent& event, const std::filesystem::path& out, int step);

  // Whether the two states agree in all that has been read. `logs` are the files, by number, that
  // only grow. If `roughly`, the names in folders are left out, and so is the place at which an
  // unfinished file is cut; `is_whole` then tells which files are finished.
  struct Comparison {
    const ChangeLog& log;
    const std::set<int>& logs;
    std::function<bool(const FileVersion&)> is_whole;
    bool roughly = false;
  };
  bool agree(const FolderState& one, const FolderState& other, const Comparison& how) const;

  // Returns the paths that have been read at all, in the order of their first use.
  std::vector<std::string> examined() const;

  // Returns the files of `state` that have been opened.
  std::vector<std::string> opened(const FolderState& state) const;

  // Whether the start has itself written, replaced or removed the path or a folder above it.
  bool has_replaced(const std::string& path) const { return was_replaced_before(path, calls_ + 1); }

  // Returns the step at which the start last wrote at or under `path`, if it has.
  std::optional<int> written_at(const std::string& path) const;

  // The names that it has given to files, in order.
  const std::vector<std::string>& named() const { return named_; }

 private:
  void read(const std::string& path, Reading reading);
  void replace(const std::string& path, std::optional<int> written_at_step);
  bool was_replaced_before(const std::string& path, size_t call) const;

  size_t calls_ = 0;
  std::map<std::pair<std::string, Reading>, size_t> readings_;  // The first call with each.
  std::map<std::string, size_t> replaced_;                      // The first call that did so.
  std::map<std::string, int> written_at_;
  std::vector<std::string> named_;
};

}  // namespace harness::resume
