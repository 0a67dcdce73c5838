// The processes of a case, and which of them take part in its operations.
#pragma once

#include <vector>

#include "protocol/channel.h"
#include "scenario/case.h"

namespace harness {

// The ranks of a device mesh in row-major order, and its shape.
struct MeshOfRanks {
  std::vector<int> members;
  Shape mesh;

  bool operator==(const MeshOfRanks&) const = default;
};

// In JSON it is {"members": [...], "mesh": [...]}.
void to_json(Json& json, const MeshOfRanks& mesh);
void from_json(const Json& json, MeshOfRanks& mesh);

struct Topology {
  int ranks = 2;  // The number of processes.

  // The global ranks that take part, in the mesh's row-major order.
  std::vector<int> members = {0, 1};
  Shape mesh = {2};

  // The number of hosts that the scenario asks for, or 0 if it leaves the ranks where they start.
  // After a restart it may exceed `ranks`. Each rank then has a host of its own.
  int hosts = 0;

  bool is_submesh = false;  // Whether `members` and `mesh` are not the case's own.

  // Returns this topology with `change` applied. If `change` leaves the members out, they stay
  // unless the number of ranks changes. If it leaves the mesh out, the mesh stays while it fits the
  // members, and otherwise gets one dimension. Throws ScenarioError if the settings conflict.
  Topology changed(const TopologyChange& change) const;

  // Returns the topology of a state that lives on `submesh`. Throws ScenarioError if that names a
  // rank which is not a member, or if its mesh does not fit.
  Topology narrowed(const Submesh& submesh) const;

  // Returns the rank's position among the members, or -1 if it is not one.
  int position(int rank) const;

  // Returns the rank's number. Throws ScenarioError unless the rank is a member.
  int member(const Rank& rank) const;
};

// Returns the distinct submeshes that the case names anywhere, and that fit this topology.
std::vector<MeshOfRanks> submeshes_of(const Case& scenario, const Topology& topology);

// Formats the ranks as nested lists in the mesh's shape, such as "[[0, 1], [2, 3]]".
std::string show(const MeshOfRanks& mesh);

}  // namespace harness
