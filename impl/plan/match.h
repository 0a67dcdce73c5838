// Pairs the leaves of a source state with those of a template, the state that a receive or a load
// fills, and checks their keys, shapes and dtypes. docs/contract.md states the rules.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error_collector.h"
#include "plan/manifest.h"

namespace shardproof::detail {

// The errors of those parts of a checkpoint that could not be read. In the source's tree, the part
// with error n is a TensorRef with the negative id ~n.
using Unreadable = std::vector<Error>;

// Returns the error if the node stands for an unreadable part, and otherwise null.
inline const Error* error_at(const TreeSpec& node, const Unreadable& unreadable) {
  const auto* ref = node.get_if<TensorRef>();
  return ref && ref->id < 0 ? &unreadable[~ref->id] : nullptr;
}

struct MatchRules {
  bool strict = true;  // If false, a key that only one side has is not an error.
  bool cast = false;   // If true, dtypes may differ.
  // If true, leaves match by their dotted names, and empty dicts are ignored.
  bool flat_keys = false;
  // An unreadable part of the source matches whatever the template has at or below its path. Its
  // error is reported only if the template has something there.
  const Unreadable* unreadable = nullptr;
};

// A source leaf, and the template's tensor of the same shape that it fills.
struct Pairing {
  const TensorRef* source;
  int target;  // The tensor's id in the template.
};

struct Match {
  std::vector<Pairing> tensors;
  // The source's subtrees that the template lacks; empty unless the rules are strict. No error is
  // added for them, because another rank's template may have them.
  std::vector<Path> unmatched;
};

// Matches the two trees, adds their differences to `errors`, and replaces the non-tensor leaves of
// `target.tree` by the source's. The result points into `source`.
Match match(const Manifest& source, Manifest& target, const MatchRules& rules,
            ErrorCollector& errors);

std::string encode(const std::vector<Path>& unmatched);

// Takes two encoded lists of unmatched subtrees, and returns the subtrees that lie in both.
std::string unmatched_by_both(std::string_view first, std::string_view second);

// Takes the encoded subtrees that no rank has matched, and adds `unexpected_key` if there are any.
// If `counts` is given, only those count for which it returns true.
void check_unexpected_keys(std::string_view unmatched, ErrorCollector& errors,
                           const std::function<bool(const Path&)>& counts = {});

}  // namespace shardproof::detail
