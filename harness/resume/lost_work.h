// Finding the moments from which the program resumes rightly, but at the wrong step.
#pragma once

#include "resume/sweep.h"

namespace harness::resume {

// Sets `regression` where the program never resumes, passes over a newer checkpoint, goes back
// behind an earlier moment, or skips steps. `results` are those for a kill.
void mark_lost_work(const Recording& recording, const std::vector<size_t>& clean_moments,
                    MomentResults& results);

// Does so for a power cut, which must also not undo a save that has ended. `after_kill` must have
// been marked.
void mark_lost_work_after_power_cut(const Recording& recording,
                                    const std::vector<size_t>& clean_moments,
                                    const MomentResults& after_kill, MomentResults& results);

// Returns the largest file that the trial has opened, which is its checkpoint, or "".
std::string largest_opened(const Trial& trial, const ChangeLog& log);

}  // namespace harness::resume
