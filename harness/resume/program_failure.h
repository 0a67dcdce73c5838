// Saying why a start of the program failed, from how it ended and what it printed.
#pragma once

#include "resume/program_start.h"
#include "values/verdict.h"

namespace harness::resume {

struct ProgramFailure {
  Verdict verdict = Verdict::error;  // Or `crash` or `hang`.
  std::string text;                  // Python's exception, or else how the program ended.
  std::string output;                // The lines that lead up to the exception, or else the last.
  std::string cause;                 // The same for failures that differ only in paths and numbers.
};

// A launcher hides how its ranks ended, and a rank's exception causes more in its peers. This finds
// the first cause. In the text, "{out}" stands for `out`.
ProgramFailure explain_failure(const ProgramEnding& ending, const std::filesystem::path& log,
                               const std::string& out);

}  // namespace harness::resume
