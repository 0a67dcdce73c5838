// Grouping the failing moments of a case by their cause, and wording each group.
#pragma once

#include "resume/sweep.h"

namespace harness::resume {

// A moment of a case, with its result.
struct CaseMoment {
  FolderState state;
  const MomentResult* result = nullptr;
  uint64_t weight = 1;
};

struct ResumeFinding {
  Verdict verdict = Verdict::wrong;
  std::set<std::string> causes;
  std::vector<CaseMoment> moments;

  // The moment that is described: one that was run, beside an older checkpoint if possible.
  CaseMoment example;
};

// `moments` are in order of time for each kind of interruption. Errors that follow each other
// within a save are one finding, whatever their exceptions. Wrong results come first, being the
// silent ones.
std::vector<ResumeFinding> group_findings(const Recording& recording,
                                          const std::vector<CaseMoment>& moments);

// Returns the lines that say when the fault strikes, what happens, and what is amiss in the folder.
// `after_kill` are the results for a kill.
std::vector<std::string> describe_finding(Recording& recording, const ResumeFinding& finding,
                                          bool is_clean, const MomentResults& after_kill);

}  // namespace harness::resume
