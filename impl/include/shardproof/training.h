// Converts between states and LibTorch's modules and optimizers. The states have the form of
// PyTorch's get_state_dict, so that a job saved by Python resumes in C++ and the reverse.
// docs/training.md shows a whole loop.
//
// No other rank is involved. The setters take whole tensors, as `load` and `gather` return them,
// and copy them. They check everything first: after an Error, nothing has changed.
#pragma once

#include <vector>

#include "shardproof/error.h"
#include "shardproof/state.h"

namespace torch::nn {
class Module;
}
namespace torch::optim {
class Optimizer;
}

namespace shardproof {

// Returns the parameters and buffers, under names such as "0.weight". They share the module's
// memory, so load_into fills the module itself, and a tied weight stays tied.
State module_state(const torch::nn::Module& module);

// The state must have exactly the module's keys, shapes and dtypes.
void set_module_state(torch::nn::Module& module, const State& state);

// For each parameter group, the keys that LibTorch's options have no place for, such as a
// scheduler's `initial_lr`. Pass what set_optimizer_state returns to optimizer_state to keep them.
using GroupExtras = std::vector<Dict>;

// `state` and `param_groups` of an AdamW, Adam or SGD, with parameters named as in `module`. The
// moments share the optimizer's memory.
//
// An optimizer that has never stepped shows zeros for each parameter that requires a gradient, so
// that its state can be a template, and is itself left as it is. An SGD with dampening does not:
// zeros would change its first step.
State optimizer_state(const torch::optim::Optimizer& optimizer, const torch::nn::Module& module,
                      const GroupExtras& extras = {});

// Replaces every group's options and all moments. A parameter for which the state has none starts
// afresh. Groups match by position, and their parameters by name, or by position where the state
// numbers them, as Optimizer.state_dict() does. What LibTorch cannot honour, such as `maximize`, or
// Adam's weight decay in an AdamW, is `unsupported`.
GroupExtras set_optimizer_state(torch::optim::Optimizer& optimizer, const torch::nn::Module& module,
                                const State& state);

}  // namespace shardproof
