// The dotted names that PyTorch's checkpoints give to the nodes of a tree.
#pragma once

#include <string>

#include "plan/tree_spec.h"

namespace shardproof::detail {

// The name of a child, given the name of its parent and the trail to the parent.
inline std::string flat_key(const std::string& parent, const Trail& trail, const Key& key) {
  return trail.key ? parent + "." + to_text(key) : to_text(key);
}

// Calls `visit(name, node, trail)` for each tensor and non-tensor leaf, in order.
template <class Node, class Visit>
void for_each_flat_leaf(Node& node, const Visit& visit, const std::string& name = {},
                        const Trail& trail = {}) {
  if (node.template get_if<TensorRef>() || is_value(node)) return visit(name, node, trail);
  for_each_child(node, [&](const Key& key, Node& child) {
    for_each_flat_leaf(child, visit, flat_key(name, trail, key), trail.then(key));
  });
}

}  // namespace shardproof::detail
