// The processes of a case, and those of them that take part.
#pragma once

#include <vector>

#include "scenario/case.h"

namespace harness {

struct Topology {
  int ranks = 2;
  std::vector<int> members = {0, 1};  // In the mesh's row-major order.
  Shape mesh = {2};

  // Throws ScenarioError. Members and mesh are kept for as long as they still fit.
  Topology changed(const TopologyChange& change) const;

  // The rank's position among the members, or -1.
  int position(int rank) const;

  // Throws ScenarioError unless the rank is a member.
  int member(const Rank& rank) const;
};

}  // namespace harness
