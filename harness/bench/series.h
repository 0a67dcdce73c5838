// Collects one subject's repetitions of a benchmark case, and decides which of the timings count.
#pragma once

#include "supervisor/case_runner.h"

namespace harness {

class Series {
 public:
  // If `omits_failed_steps` is true, a step that the subject fails or skips loses only its own
  // measurement: the case is run again with that step omitted, and the warden makes the step's
  // result. The flag is ignored for a case with jobs or faults.
  //
  // `selected` and `payloads` must outlive this object.
  Series(SubjectProgram subject, const SelectedCase& selected, const std::vector<Payload>& payloads,
         bool omits_failed_steps);

  // Runs one more repetition and records its samples. `cold_cache` only labels the measurements of
  // loads; the runner's own options decide the state of the page cache.
  void repeat(CaseRunner& runner, bool cold_cache);

  const SubjectProgram& subject() const { return subject_; }
  const CaseResult& last() const { return last_; }  // The result of the latest run.

  // Returns true if the latest run neither passed nor was skipped. The series then has no
  // measurements at all.
  bool has_failed() const;

  // Returns the measurements in the order of the steps. A save is included only if a later load has
  // checked what it wrote.
  std::vector<Measurement> measurements() const;

  // Returns the verdict of the subject's first failure or skip, with the messages of all of them.
  BaselineResult summary() const;

 private:
  bool omit(int step);
  bool was_loaded(int step) const;
  void add_samples(bool cold_cache);

  SubjectProgram subject_;
  const SelectedCase& selected_;
  const std::vector<Payload>& payloads_;
  std::vector<Step> steps_;
  bool omits_failed_steps_;
  std::set<int> omitted_;                    // The numbers of the omitted steps.
  std::vector<CaseResult> omission_causes_;  // The failed or skipped runs that caused omissions.
  CaseResult last_;
  std::map<int, Measurement> by_step_;
};

}  // namespace harness
