// Works out where a wrong value came from, such as the template, an earlier step, another rank or
// another key, by searching the model's history.
//
// Each function returns a remark of the form " (...)" to append to a finding, or "" if it cannot
// tell.
#pragma once

#include "checker/report.h"
#include "model/model.h"

namespace harness {

// The note on a trained value that differs from the one that the same training gave before.
inline constexpr std::string_view kTrainingDiverged = "training diverged from the same training";

// The rank and state in which the wrong value was found. It holds only references.
struct ValueLocation {
  const Model& model;
  int rank;
  const std::string& name;
  const State& state;
};

// Explains the wrong non-tensor leaf `found` at `path`.
std::string explain_value(const ValueLocation& location, const std::string& path,
                          const Node& found);

// Explains wrong tensor data. `found` holds one or more consecutive wrong elements, starting at
// row-major `position` of the global tensor.
std::string explain_elements(const ValueLocation& location, const std::string& path,
                             const Tensor& tensor, int64_t position, std::string_view found);

// Explains a tensor that is larger than it should be, if it ends in poison and so exposes padding.
std::string explain_oversize(const Tensor& tensor, const ReportedTensor& found,
                             const Report& report);

}  // namespace harness
