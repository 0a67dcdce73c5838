// A run's results as a whole, and the words for them that every output shares.
#pragma once

#include "supervisor/case_result.h"

namespace harness {

struct RunSummary {
  std::string subject;
  Platform platform;
  uint64_t seed = 0;
  bool no_skips = false;
  bool timed = false;
  std::string started;  // ISO 8601, in UTC.
  std::string build;
  std::string commit;  // Of the code under test, if that is known.
  double seconds = 0;
  size_t selected = 0;
  std::vector<CaseResult> cases;
  std::map<std::string, double> device_copies;  // The floors of `bench`, in bytes a second.
  std::string aborted;  // Why the run ended before its last case, if it did.

  bool fails(const CaseResult& result) const;
  size_t count(Verdict verdict) const;
  size_t failures() const;
};

// Where and how the case failed, or why it was skipped, in one or more lines. Empty for a pass.
std::string message_of(const CaseResult& result);

// The ends of the ranks' logs, each under a heading.
std::string logs_of(const CaseResult& result);

}  // namespace harness
