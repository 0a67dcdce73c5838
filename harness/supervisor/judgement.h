// From the ranks' outcomes of a step to one status, and from a failure to a known one.
#pragma once

#include "supervisor/case_result.h"

namespace harness {

struct Judgement {
  Outcome::Status status = Outcome::Status::ok;
  std::vector<Problem> problems;  // The gravest first.
};

// `refused` only if every rank that made a call refused; if only some did, that is an error.
Judgement judge(const Pool::Outcomes& outcomes);

// Whether the entry is about that subject, in those versions and on that backend.
bool concerns(const KnownFailure& known, const std::string& subject,
              const std::map<std::string, std::string>& versions, const std::string& backend);

// Whether the entry describes this failure, in step, verdict and every path.
bool describes(const KnownFailure& known, const CaseResult& failure);

}  // namespace harness
