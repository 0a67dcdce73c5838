// The part of a case's result that is particular to `resume` and to [program] scenarios.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "values/verdict.h"

namespace harness {

// A moment at which the program was interrupted: just before a file call, or within a write.
struct TimelineEntry {
  int rank = 0;
  std::string call;   // As in "rename", or "end" for the end of the run.
  std::string path;   // Under {out}.
  uint64_t byte = 0;  // How much of a write had reached the file.
  int step = 0;       // How many steps had been taken.

  uint64_t moments = 0;  // How many moments it stands for.
  Verdict verdict = Verdict::pass;
  bool was_run = false;  // Otherwise the verdict was inferred.
  std::optional<int> resumed_at;
};

struct ProgramResult {
  // The failing moments that have one cause, with what each start from them has shown.
  struct Finding {
    Verdict verdict = Verdict::wrong;
    std::vector<std::string> texts;
  };

  std::string heading;  // A few words for the line that names the case.
  std::string message;
  std::string output;  // What the program printed when it failed.
  std::vector<Finding> findings;

  uint64_t moments = 0;
  uint64_t run = 0;
  uint64_t failed = 0;
  std::vector<TimelineEntry> timeline;
};

}  // namespace harness
