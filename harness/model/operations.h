// What each kind of step does to the world, as docs/contract.md has it.
#pragma once

#include "model/world.h"

namespace harness {

// edits.cpp
Effect perform(World& world, const op::Blank& blank);
Effect perform(World& world, const op::Mutate& mutate);
Effect perform(World& world, const op::Drop& drop);
Effect perform(World& world, const op::Restart& restart);
Effect perform(World& world, const op::Nothing& nothing);

// gather.cpp
Effect perform(World& world, const op::Gather& gather);
Effect perform(World& world, const op::Local& local);
Effect perform(World& world, const op::Consolidate& consolidate);

// transfer.cpp
Effect perform(World& world, const op::Send& send);
Effect perform(World& world, const op::Broadcast& broadcast);

// save.cpp
Effect perform(World& world, const op::Save& save);
Effect perform(World& world, const op::Wait& wait);
Effect perform(World& world, const op::Corrupt& corrupt);
Effect perform(World& world, const op::Move& move);

// load.cpp
Effect perform(World& world, const op::Load& load);

// training.cpp
Effect perform(World& world, const op::Train& train);
Effect perform(World& world, const op::Backward& backward);
Effect perform(World& world, const op::Freeze& freeze);
Effect perform(World& world, const op::AttachScheduler& attach_scheduler);
Effect perform(World& world, const op::GetState& get);
Effect perform(World& world, const op::SetState& set);

// A fault leaves a call free to return, unless the step expects the fault's own kind of error.
void expect_fault_errors(const World& world, Effect& effect);

// Says that no step has saved a checkpoint of that name, and what may have been meant.
std::string never_saved(const World& world, const std::string& checkpoint);

// Has every member make the same call.
void call_on_members(const World& world, Effect& effect, const Call& call,
                     const Refusals& refusals);

// The tensor as an operation's new result: finished, in memory of the subject's choosing.
Tensor as_result(Tensor tensor);

}  // namespace harness
