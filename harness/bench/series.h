// One subject's repetitions of a benchmark case, and the figures that they have earned.
#pragma once

#include "supervisor/runner.h"

namespace harness {

class Series {
 public:
  // With `omits_failed_steps`, a step that the subject fails or skips costs only its own figure:
  // the case is run again with the warden making that step's result. The references must outlive
  // this.
  Series(SubjectProgram subject, const SelectedCase& selected, const std::vector<Payload>& payloads,
         bool omits_failed_steps);

  void repeat(Runner& runner, bool cold_cache);

  const SubjectProgram& subject() const { return subject_; }
  const CaseResult& last() const { return last_; }

  // In a way that leaves it no figure at all.
  bool has_failed() const;

  // In the order of the steps. A save has one only if it has been loaded.
  std::vector<Measurement> measurements() const;

  // The verdict of its first failure or skip, and the message of each.
  PeerResult summary() const;

 private:
  bool omit(int step);
  bool was_loaded(int step) const;
  void add_samples(bool cold_cache);

  SubjectProgram subject_;
  const SelectedCase& selected_;
  const std::vector<Payload>& payloads_;
  std::vector<Step> steps_;
  bool omits_failed_steps_;
  std::set<int> omitted_;
  std::vector<CaseResult> causes_;  // Of the omissions.
  CaseResult last_;
  std::map<int, Measurement> by_step_;
};

}  // namespace harness
