#include "model/topology.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "values/text.h"

namespace harness {

void to_json(Json& json, const MeshOfRanks& mesh) {
  json = {{"members", mesh.members}, {"mesh", mesh.mesh}};
}

void from_json(const Json& json, MeshOfRanks& mesh) {
  json.at("members").get_to(mesh.members);
  json.at("mesh").get_to(mesh.mesh);
}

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

Topology Topology::narrowed(const Submesh& submesh) const {
  for (const Rank& rank : submesh.members.value_or(std::vector<Rank>())) member(rank);
  Topology base = *this;
  if (submesh.members) base.mesh.clear();
  Topology part = base.changed({.members = submesh.members, .mesh = submesh.mesh});
  if (part.mesh.empty()) part.mesh = {1};
  part.is_submesh = part.members != members || part.mesh != mesh;
  return part;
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

std::vector<MeshOfRanks> submeshes_of(const Case& scenario, const Topology& topology) {
  std::vector<MeshOfRanks> all;
  const auto add = [&](const Submesh& submesh) {
    Topology part;
    try {
      part = topology.narrowed(submesh);
    } catch (const ScenarioError&) {
      return;  // It is meant for the ranks before or after a restart.
    }
    const MeshOfRanks mesh{part.members, part.mesh};
    if (part.is_submesh && std::ranges::count(all, mesh) == 0) all.push_back(mesh);
  };
  for (const auto& [name, submesh] : scenario.submeshes) add(submesh);
  for (const Step& step : scenario.steps) {
    if (const auto* blank = std::get_if<op::Blank>(&step.operation)) add(blank->submesh);
  }
  return all;
}

std::string show(const MeshOfRanks& mesh) {
  std::vector<std::string> items;
  items.reserve(mesh.members.size());
  for (const int rank : mesh.members) items.push_back(std::to_string(rank));
  for (auto size = mesh.mesh.rbegin(); size != mesh.mesh.rend(); ++size) {
    std::vector<std::string> rows;
    for (auto row = items.begin(); *size > 0 && items.end() - row >= *size; row += *size) {
      rows.push_back("[" + join(std::vector(row, row + *size), ", ") + "]");
    }
    items = std::move(rows);
  }
  return join(items, ", ");
}

}  // namespace harness
