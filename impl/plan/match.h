// Matches a source with a template, as docs/contract.md lays down.
#pragma once

#include <string>
#include <vector>

#include "base/error_collector.h"
#include "plan/manifest.h"

namespace shardproof::detail {

// Why parts of a source could not be read. In its tree, the n-th is a TensorRef with the id ~n.
using Unreadable = std::vector<Error>;

// The node's error, or null.
inline const Error* error_at(const Outline& node, const Unreadable& unreadable) {
  const auto* ref = node.get_if<TensorRef>();
  return ref && ref->id < 0 ? &unreadable[~ref->id] : nullptr;
}

struct MatchRules {
  bool strict = true;  // False: what only one side has is no error.
  bool cast = false;   // True: dtypes may differ.
  // True: leaves match by their dotted names, and empty dicts do not count.
  bool flat_keys = false;
  // Such a part matches whatever the template has at or below it, and its error is then a finding.
  const Unreadable* unreadable = nullptr;
};

// A source leaf, and the template's tensor of the same shape that it fills.
struct Pairing {
  const TensorRef* source;
  int target;
};

struct Match {
  std::vector<Pairing> tensors;
  // The source's subtrees that the template lacks; none if the rules are not strict. Whether they
  // are an error depends on the other ranks, so they are not among the findings.
  std::vector<Path> unclaimed;
};

// Replaces the non-tensor leaves of `target.tree` by the source's. The result points into `source`.
Match match(const Manifest& source, Manifest& target, const MatchRules& rules, Findings& findings);

std::string encode(const std::vector<Path>& unclaimed);

// Given every rank's encoded `Match::unclaimed`, adds `unexpected_key` if no rank claims some key.
void find_unclaimed_by_all(const std::vector<std::string>& unclaimed, Findings& findings);

}  // namespace shardproof::detail
