// Whether a scenario's [[known_failure]] entries foretell a failure.
#pragma once

#include "scenario/known_failure.h"
#include "verdict/judgement.h"

namespace harness {

// Whether the entry is about that subject, in those versions and on that backend.
bool concerns(const KnownFailure& known, const std::string& subject,
              const std::map<std::string, std::string>& versions, const std::string& backend);

// Whether it gives that step and verdict, every path that is wrong, and every exception but those
// of ranks that only lost a peer.
bool describes(const KnownFailure& known, int step, Verdict verdict,
               const std::vector<Problem>& problems);

}  // namespace harness
