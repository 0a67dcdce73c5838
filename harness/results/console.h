// Prints a run's progress and results to standard output. Failures are shown in full, and the
// passing cases of a scenario file are summed up in one line.
#pragma once

#include "protocol/channel.h"
#include "results/summary.h"

namespace harness {

class Console {
 public:
  // Prints the run's heading. `run` must outlive this object, and the caller keeps it up to date.
  // If `verbose` is true, every case gets a line of its own.
  Console(const RunSummary& run, bool verbose);

  // Shows that the case `name` is running. A terminal gets a status line that is overwritten; any
  // other output gets a line only after a long silence. A change of `scenario` prints the passes of
  // the previous one.
  void starting(const std::string& scenario, const std::string& name);

  // Prints a case's result or, for an ordinary pass, adds it to its scenario's line.
  void finished(const CaseResult& result);

  // Prints the remaining passes and the totals. Call it once, after the last case.
  void conclude();

 private:
  void flush_passes();
  void print(const std::string& text);
  std::string heading(Verdict verdict) const;

  const RunSummary& run_;
  bool verbose_;
  bool is_terminal_;
  bool has_colour_;
  Clock::time_point last_printed_ = Clock::now();

  // The current scenario, and the number and total time of its passes that are not printed yet.
  std::string scenario_;
  size_t passes_ = 0;
  double seconds_ = 0;
};

}  // namespace harness
