#include "model/topology.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "values/text.h"

namespace harness {

Topology Topology::changed(const TopologyChange& change) const {
  Topology next = *this;
  if (change.ranks && (change.ranks->value != ranks || change.members)) {
    next.ranks = static_cast<int>(change.ranks->value);
    next.members.resize(next.ranks);
    std::iota(next.members.begin(), next.members.end(), 0);
  }
  if (change.members) {
    next.members.clear();
    for (const Rank& rank : *change.members) {
      if (rank.value >= next.ranks) {
        throw ScenarioError(rank.where, fmt::format("there is no rank {}", rank.value),
                            fmt::format("ranks = {}, and they count from 0", next.ranks));
      }
      if (next.position(rank.value) >= 0) {
        throw ScenarioError(rank.where, fmt::format("rank {} is listed twice", rank.value),
                            "list each member once");
      }
      next.members.push_back(rank.value);
    }
  }
  if (change.hosts) {
    next.hosts = static_cast<int>(change.hosts->value);
    if (next.hosts > next.ranks) {
      throw ScenarioError(
          change.hosts->where,
          fmt::format("{} cannot be spread over {} hosts", plural(next.ranks, "rank"), next.hosts),
          "each host needs a rank; raise ranks, or lower hosts");
    }
  }
  const auto count = std::ssize(next.members);
  if (change.mesh) {
    next.mesh = change.mesh->value;
    if (next.mesh.empty() || numel(next.mesh) != count) {
      throw ScenarioError(
          change.mesh->where,
          fmt::format("a mesh of {} does not fit {}", show(next.mesh), plural(count, "member")),
          "its sizes must multiply to the number of members; set ranks or members to match");
    }
  } else if (numel(next.mesh) != count) {
    next.mesh = {count};
  }
  return next;
}

int Topology::position(int rank) const {
  const auto found = std::ranges::find(members, rank);
  return found == members.end() ? -1 : static_cast<int>(found - members.begin());
}

int Topology::member(const Rank& rank) const {
  if (position(rank.value) < 0) {
    throw ScenarioError(rank.where, fmt::format("rank {} does not take part", rank.value),
                        "the members are " + show_ranks(members));
  }
  return rank.value;
}

}  // namespace harness
