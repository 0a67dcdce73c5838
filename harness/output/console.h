// What a person sees while cases run: failures in full, and a line for each file's passes.
#pragma once

#include "output/summary.h"

namespace harness {

class Console {
 public:
  // With `verbose`, a line for every case.
  Console(const RunSummary& run, bool verbose);

  void starting(const std::string& scenario, const std::string& name);
  void finished(const CaseResult& result);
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

  // The passes that are not printed yet.
  std::string scenario_;
  size_t passes_ = 0;
  double seconds_ = 0;
};

}  // namespace harness
