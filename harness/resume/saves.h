// Finding the saves in a recorded run, which knows only file calls and steps.
#pragma once

#include <set>

#include "resume/change_log.h"

namespace harness::resume {

// The changes from `begin` up to `end` in the log.
struct Save {
  size_t begin = 0;
  size_t end = 0;
  int step = 0;       // How many steps had been taken at its first change.
  int last_step = 0;  // And at its last.
};

struct Saves {
  std::vector<Save> list;

  // The files, by number, that grow from step to step and are no part of a save.
  std::set<int> logs;

  // Whether a thread or process other than the one that trains writes checkpoints.
  bool is_asynchronous = false;

  // For a run with no optimizer steps, saves take their place. This is then the pattern (see
  // `first_number_masked`) of a name that each save gives to one file.
  std::string counted_name;

  // Returns the position of the first save that ends after that change, or else of the last.
  size_t containing(size_t change) const;
};

// Returns the path with "#" in place of its first number.
std::string first_number_masked(const std::string& path);

// A save is everything that happens between two steps, if a checkpoint is written there. One in the
// background lasts until its files are finished. If `has_steps` is false, a save lasts until a name
// comes again, and each change's step is set to the number of its save, from 1.
Saves find_saves(ChangeLog& log, bool has_steps);

}  // namespace harness::resume
