// Describes a failed case to the Python code that writes its reproducer.
//
// The description is called the plan. It has what each rank does in each step up to the one that
// fails, and what the model says that it must hold afterwards. So the script's expectations come
// from the model, and the Python code needs to know nothing of the contract.
// harness/python/shardproof/repro/plan.py documents the JSON.
#pragma once

#include "protocol/channel.h"
#include "repro/smallest_case.h"

namespace harness {

// `failed` must have failed at a step, in a run with those options.
Json plan_of(const FailedCase& failed, const RunnerOptions& options);

}  // namespace harness
