// Checks which tensors share memory, and that those filled in place have not moved.
#pragma once

#include <unordered_map>

#include "checker/report.h"
#include "model/state.h"

namespace harness {

struct LocalPair {
  const Region* region;
  const ReportedLocal* reported;
};

// A leaf with data, whose shape and dtype are right.
struct PlacedTensor {
  std::string name;
  std::string path;
  const State* state;
  const Tensor* tensor;
  std::vector<LocalPair> locals;
};

class MemoryCheck {
 public:
  // True if the first must not overlap the second, although their states are of one family.
  using KeptApart = std::function<bool(const PlacedTensor&, const PlacedTensor&)>;

  // Of two tensors that wrongly overlap, blames the one that comes first in `placed`.
  void check(const std::vector<PlacedTensor>& placed, const KeptApart& kept_apart,
             std::vector<Finding>& findings);

 private:
  using Place = std::vector<std::pair<uint64_t, Shape>>;  // Each local's address and strides.

  std::unordered_map<uint64_t, Place> places_;  // By allocation, as first seen.
};

}  // namespace harness
