// Recognising that a moment of one save is the same as a moment of another, but for the step
// numbers in the names.
#pragma once

#include "resume/recording.h"

namespace harness::resume {

class SavePhases {
 public:
  // `recording` must outlive this object.
  explicit SavePhases(Recording& recording);

  // Returns a digest of what the current save has done to the folder so far, and of what a power
  // cut has undone. It does not depend on the order of the calls.
  size_t phase_of(const FolderState& state) const;

  // Returns how many checkpoints the folder holds when the save begins: 0, 1, or 2 for more.
  int older_checkpoints(size_t save) const;

 private:
  // A part of a path that belongs to one save.
  struct NameOfSave {
    size_t save = 0;
    std::string pattern;
  };

  std::string generic_path(const std::string& path, size_t save) const;
  std::string condition_of(const FolderEntry& entry, size_t moment) const;
  uint64_t bytes_at(size_t change) const;

  const Recording& recording_;
  const FolderTimeline& timeline_;
  std::map<std::string, NameOfSave> names_;
};

// Returns the name with each number masked, and each longer word that holds a digit.
std::string name_pattern(const std::string& name);

}  // namespace harness::resume
