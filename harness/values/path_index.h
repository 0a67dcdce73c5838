// Looks up many paths in one tree. find_path (node.h) scans a container's keys for each path, which
// would make a scenario with a tie or an expectation for each of its keys quadratic.
#pragma once

#include "values/node.h"

namespace harness {

// The tree must outlive the index. Its leaves may change meanwhile, but its containers may not.
class PathIndex {
 public:
  explicit PathIndex(const Node& root) : root_(root) {}

  // Returns what find_path returns. The first call reads the whole tree.
  const Node* find(const std::string& path) const;

 private:
  void add_items(const Node& container, const std::string& prefix) const;

  const Node& root_;
  mutable std::unordered_map<std::string, const Node*> nodes_;
};

}  // namespace harness
