// Checks that tied tensors share memory, that other tensors do not, and that tensors filled in
// place have not moved.
#pragma once

#include <unordered_map>

#include "checker/report.h"
#include "model/state.h"

namespace harness {

// A region that the model expects, and the reported local tensor that holds it.
struct LocalPair {
  const Region* region;
  const ReportedLocal* reported;
};

// A tensor leaf that has data and whose shape and dtype are right, so its memory can be checked.
struct PlacedTensor {
  std::string name;  // The name of its state.
  std::string path;
  const State* state;
  const Tensor* tensor;
  std::vector<LocalPair> locals;
};

// Use one for each rank and case, because it remembers addresses from one step to the next.
class MemoryCheck {
 public:
  // Returns true if the first tensor must not overlap the second, even though their states are in
  // one alias group.
  using KeptApart = std::function<bool(const PlacedTensor&, const PlacedTensor&)>;

  // Checks all of a rank's tensors together, and appends what is wrong to `findings`. Of two
  // tensors that wrongly overlap, it blames the one that comes first in `placed`.
  void check(const std::vector<PlacedTensor>& placed, const KeptApart& kept_apart,
             std::vector<Finding>& findings);

 private:
  // Each local tensor's address and strides.
  using Place = std::vector<std::pair<uint64_t, Shape>>;

  std::unordered_map<uint64_t, Place> places_;  // Where each Tensor::allocation was first seen.
};

}  // namespace harness
