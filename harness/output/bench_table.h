// A case's measurements, for a person.
#pragma once

#include "supervisor/case_result.h"

namespace harness {

// A row for each measured step and subject. Empty if there is nothing to say.
std::string bench_table(const CaseResult& result);

}  // namespace harness
