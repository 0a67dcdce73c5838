// Creates training jobs, and gives saves, loads and transfers access to them. These functions throw
// ScenarioError where the case makes no sense.
#pragma once

#include "model/model.h"

namespace harness {

// Returns the job as it is before any training, on the model's current ranks.
Job new_job(Model& model, const DeclaredJob& declared);

// Returns a job that is defined, and the same on all its ranks.
Job& whole_job(Model& model, const Name& name);

// These return one member's part of the job's state, and each member's.
State state_of_job(Model& model, const Name& job, int rank);
RankStates states_of_job(Model& model, const Name& job);

// Sets the job on one rank from a state with whole tensors, which was sent under the name `source`.
void restore_on_rank(Model& model, const Name& name, int rank, const State& state,
                     const Name& source);

// Finishes a step that has changed a job on `ranks`. Until the next step, they hold the job's state
// under the job's name, so that it is checked like any other state. If the step is refused or
// disrupted by a fault, the job becomes undefined instead.
void expose_job_state(Model& model, Job& job, const std::vector<int>& ranks, bool is_refused,
                      Effect& effect);

}  // namespace harness
