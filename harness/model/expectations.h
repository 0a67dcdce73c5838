// Checks a step's `expect` table against the model, while the case is validated.
//
// At run time the ranks are compared with the model in full. So expected values, shapes and devices
// that agree with the model need no run-time check of their own.
#pragma once

#include "model/model.h"

namespace harness {

// Call this right after Model::advance has returned `effect`. Throws ScenarioError if an
// expectation contradicts the model or has nothing to apply to, or if the step must be refused and
// does not expect that.
void check_expectations(const Model& model, const Step& step, const Effect& effect);

// Whether expect.disjoint_from applies to this tensor of the step's result. It applies to all but
// the plain tensors that a gather passes through.
bool is_received(const Step& step, const Tensor& tensor);

}  // namespace harness
