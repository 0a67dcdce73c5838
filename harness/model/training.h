// Creates training jobs, and gives saves and loads access to them. These functions throw
// ScenarioError where the case makes no sense.
#pragma once

#include "model/model.h"

namespace harness {

// Returns the job as it is before any training, on the model's current ranks.
Job new_job(Model& model, const DeclaredJob& declared);

// Returns each member's part of the job's state.
RankStates states_of_job(Model& model, const Name& job);

// Finishes a step that has changed a job. Until the next step, the ranks hold the job's state under
// the job's name, so that it is checked like any other state. If the step is refused or disrupted
// by a fault, the job becomes undefined instead.
void expose_job_state(Model& model, Job& job, bool is_refused, Effect& effect);

}  // namespace harness
