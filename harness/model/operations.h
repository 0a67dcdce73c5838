// The model of each kind of step, as docs/contract.md specifies it.
//
// Model::advance calls the `perform` overload for the step's operation. Each overload updates the
// model and returns what the step asks of each rank, or throws ScenarioError if the step makes no
// sense. The comments name the files that define them.
#pragma once

#include "model/model.h"

namespace harness {

// edits.cpp
Effect perform(Model& model, const op::Blank& blank);
Effect perform(Model& model, const op::Mutate& mutate);
Effect perform(Model& model, const op::Drop& drop);
Effect perform(Model& model, const op::Restart& restart);
Effect perform(Model& model, const op::Nothing& nothing);

// gather.cpp
Effect perform(Model& model, const op::Gather& gather);
Effect perform(Model& model, const op::Local& local);
Effect perform(Model& model, const op::Consolidate& consolidate);

// transfer.cpp
Effect perform(Model& model, const op::Send& send);
Effect perform(Model& model, const op::Broadcast& broadcast);

// reshard.cpp
Effect perform(Model& model, const op::Reshard& reshard);

// save.cpp
Effect perform(Model& model, const op::Save& save);
Effect perform(Model& model, const op::Wait& wait);
Effect perform(Model& model, const op::Corrupt& corrupt);
Effect perform(Model& model, const op::Move& move);

// load.cpp
Effect perform(Model& model, const op::Load& load);

// training.cpp
Effect perform(Model& model, const op::Train& train);
Effect perform(Model& model, const op::Backward& backward);
Effect perform(Model& model, const op::Freeze& freeze);
Effect perform(Model& model, const op::AttachScheduler& attach_scheduler);
Effect perform(Model& model, const op::GetState& get);
Effect perform(Model& model, const op::SetState& set);

// If the step has a fault and expects an error, requires the fault's own kind of error from every
// call that depends on the faulty rank. Without expect.error, a fault leaves each call free to
// return.
void expect_fault_errors(const Model& model, Effect& effect);

// Returns a message that no step has saved this checkpoint, with the name that may have been meant.
std::string never_saved(const Model& model, const std::string& checkpoint);

// Adds the same call to every member's effect. If there is a refusal, each call must raise it.
void call_on_members(const Model& model, Effect& effect, const Call& call,
                     const Refusals& refusals);

// Returns the tensor as an operation returns it in new memory: not pending, not a Parameter, and in
// memory that the code under test lays out.
Tensor as_result(Tensor tensor);

}  // namespace harness
