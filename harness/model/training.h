// Making jobs, and what saves and loads need of them. Everything here throws ScenarioError.
#pragma once

#include "model/world.h"

namespace harness {

// As it is before any step, on the world's present ranks.
Job new_job(World& world, const DeclaredJob& declared);

// The job's state on each member.
RankStates states_of_job(World& world, const Name& job);

// Ends a step that has changed a job. Unless it fails, the ranks hold the job's state under its
// name, until the next step.
void show_job(World& world, Job& job, bool is_refused, Effect& effect);

}  // namespace harness
