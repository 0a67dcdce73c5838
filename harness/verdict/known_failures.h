// Matching a failure against a scenario's [[known_failure]] entries.
#pragma once

#include "scenario/known_failure.h"
#include "verdict/judgement.h"

namespace harness {

// Returns whether the entry applies to this subject, with these versions and on this backend.
bool applies_to(const KnownFailure& known, const std::string& subject,
                const std::map<std::string, std::string>& versions, const std::string& backend);

// Returns whether the entry accounts for the whole failure. It must give the step and the verdict,
// cover every path that is wrong, and match every exception except those of ranks that only lost a
// peer.
bool matches_failure(const KnownFailure& known, int step, Verdict verdict,
                     const std::vector<Problem>& problems);

}  // namespace harness
