// From the ranks' outcomes of a step to one status, and from a failure to a known one.
#pragma once

#include "supervisor/case_result.h"

namespace harness {

struct Judgement {
  Outcome::Status status = Outcome::Status::ok;
  std::vector<Problem> problems;  // The gravest first.
  std::map<int, std::string> stacks;
};

// `refused` only if every rank that made a call refused; if only some did, that is an error.
Judgement judge(const Pool::Outcomes& outcomes);

// For a step whose fault should have disrupted it and never fired: a call that returned is then
// right, and one that raised is not. Returns whether nothing else went wrong.
bool discount_unfired_fault(Pool::Outcomes& outcomes);

// Whether the entry is about that subject, in those versions and on that backend.
bool concerns(const KnownFailure& known, const std::string& subject,
              const std::map<std::string, std::string>& versions, const std::string& backend);

// Makes the verdict `known` if one of the entries describes the failure, in step, verdict and every
// path, and `fixed` if there is no failure.
void settle_known_failures(const std::vector<KnownFailure>& due, CaseResult& result);

}  // namespace harness
