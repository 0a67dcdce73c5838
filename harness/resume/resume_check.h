// Testing whether a training command carries on as if nothing had happened, wherever it is
// interrupted. docs/resume.md describes it for users, and docs/architecture.md how it works.
#pragma once

#include <filesystem>
#include <functional>

#include "results/case_result.h"
#include "supervisor/scratch.h"

namespace harness::resume {

struct ResumeOptions {
  std::vector<std::string> command;
  std::vector<std::string> again;  // The command that resumes. If empty, it is `command`.
  std::filesystem::path working_folder = ".";
  std::filesystem::path
      first_on_path;  // If not empty, a folder to put first on the command's PATH.

  // Which of "clean", "kill" and "power_cut" to judge, in that order.
  std::vector<std::string> cases;

  std::optional<double> timeout;  // Seconds for one start. If unset, it follows from the recording.
  size_t jobs = 1;
  std::filesystem::path keep;  // If not empty, where each failing folder is kept.
};

struct ResumeObserver {
  // Called a few times a second with a line that says what is going on.
  std::function<void(const std::string&)> progress;

  // Called once for each case. The result's name is that in `ResumeOptions::cases`.
  std::function<void(CaseResult)> finished;
};

// Throws UsageError if the uninterrupted command fails, saves nothing under {out}, or gives nothing
// to compare. No case has then been reported.
void check_resume(const ResumeOptions& options, Scratch& scratch, const ResumeObserver& observer);

}  // namespace harness::resume
