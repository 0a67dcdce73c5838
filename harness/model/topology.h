// The processes of a case, and which of them take part in its operations.
#pragma once

#include <vector>

#include "scenario/case.h"

namespace harness {

struct Topology {
  int ranks = 2;  // The number of processes.

  // The global ranks that take part, in the mesh's row-major order.
  std::vector<int> members = {0, 1};
  Shape mesh = {2};

  // The number of hosts that the scenario asks for, or 0 if it leaves the ranks where they start.
  // After a restart it may exceed `ranks`. Each rank then has a host of its own.
  int hosts = 0;

  // Returns this topology with `change` applied. If `change` leaves the members out, they stay
  // unless the number of ranks changes. If it leaves the mesh out, the mesh stays while it fits the
  // members, and otherwise gets one dimension. Throws ScenarioError if the settings conflict.
  Topology changed(const TopologyChange& change) const;

  // Returns the rank's position among the members, or -1 if it is not one.
  int position(int rank) const;

  // Returns the rank's number. Throws ScenarioError unless the rank is a member.
  int member(const Rank& rank) const;
};

}  // namespace harness
