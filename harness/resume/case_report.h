// Turning the results of a case's moments into the result of the case.
#pragma once

#include "results/case_result.h"
#include "resume/findings.h"

namespace harness::resume {

// Reports the cases of one program. A finding that an earlier case has shown is only referred to.
class CaseReporter {
 public:
  // If `keep` is not empty, each failing folder that was run is rebuilt under it, beside a script
  // that resumes from it in `working_folder`.
  CaseReporter(Recording& recording, Sweep& sweep, std::filesystem::path keep,
               std::filesystem::path working_folder)
      : recording_(recording),
        sweep_(sweep),
        keep_(std::move(keep)),
        working_folder_(std::move(working_folder)) {}

  // `name` is "clean", "kill" or "power_cut", whose moments the sweep must have resolved.
  CaseResult report(const std::string& name);

 private:
  std::vector<CaseMoment> moments_of(const std::string& name) const;
  std::vector<std::string> describe(const std::string& name,
                                    const std::vector<ResumeFinding>& findings,
                                    ProgramResult& program);
  std::string describe_evidence(const std::vector<CaseMoment>& moments) const;
  std::string describe_saves() const;
  std::vector<TimelineEntry> timeline_of(const std::vector<CaseMoment>& moments) const;
  std::filesystem::path keep_folder(const std::string& name, const CaseMoment& moment) const;

  Recording& recording_;
  Sweep& sweep_;
  std::filesystem::path keep_;
  std::filesystem::path working_folder_;
  std::map<std::string, std::string> shown_in_;  // By cause, the case that has described it.
};

}  // namespace harness::resume
