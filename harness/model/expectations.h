// Holding a step's `expect` against the model.
//
// The ranks are compared with the model in full, so values, shapes and devices that agree with the
// model need no check of their own at run time.
#pragma once

#include "model/world.h"

namespace harness {

// Call just after the step. Throws ScenarioError on a contradiction, on a refusal that the step
// does not expect, and on an expectation that has nothing to apply to.
void check_expectations(const World& world, const Step& step, const Effect& effect);

// Whether expect.disjoint_from covers that tensor of the step's result. It leaves out the plain
// tensors that a gather passes through.
bool is_received(const Step& step, const Tensor& tensor);

}  // namespace harness
