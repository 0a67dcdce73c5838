// The results of a whole run, and the messages that the console, JSON and JUnit outputs share.
#pragma once

#include "results/case_result.h"

namespace harness {

struct RunSummary {
  std::string subject;
  bool is_of_programs = false;  // Whether it tests only training programs, and so no subject.
  std::string command;  // The program that `resume` tests, as a shell would take it, or empty.
  std::string backend;
  std::string device;
  std::string launcher;        // The --launcher command that started the ranks, or empty.
  std::string restart_python;  // The --restart-python interpreter, or empty.
  uint64_t seed = 0;
  bool no_skips = false;  // Whether a skipped case counts as a failure.
  bool timed = false;     // Whether this is a run of `bench`.
  std::string started;    // The start time, in ISO 8601 and UTC.
  std::string build;      // Describes how this binary was built.
  std::string commit;     // The commit of the code under test, or empty if it is unknown.
  double seconds = 0;
  size_t selected = 0;            // The number of cases that the run was meant to have.
  std::vector<CaseResult> cases;  // The cases that have finished.

  // The speed of plain GPU copies as `bench` measured it, in bytes a second, by kind of copy.
  std::map<std::string, double> device_copies;

  // Why the run ended before its last case, or empty if it did not.
  std::string aborted;

  // Returns whether `result` makes the run fail. Passes and known failures do not, and a skip does
  // only under `no_skips`.
  bool fails(const CaseResult& result) const;

  size_t count(Verdict verdict) const;
  size_t failures() const;

  // These return the versions that the run's own subject ran on without --restart-python, and the
  // versions of that interpreter. Each is empty if no such ranks have started.
  std::map<std::string, std::string> versions() const;
  std::map<std::string, std::string> restart_versions() const;
};

// Names the code that a case ran, as in "pytorch 2.6.0" or "mine on torch 2.6.0". Under
// --restart-python it names each stage: "pytorch 2.6.0, then pytorch 2.14.1".
std::string software_of(const CaseResult& result);

// Returns one or more lines that say where and how the case failed, or why it was skipped. For a
// pass it is empty, unless the case was a fault sweep or ended early.
std::string message_of(const CaseResult& result);

// Returns the last part of each rank's log, each under a heading.
std::string logs_of(const CaseResult& result);

}  // namespace harness
