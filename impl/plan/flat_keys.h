// Flat keys: the dotted names, such as "optim.state.0.step", that PyTorch's checkpoints give to the
// nodes of a nested state.
#pragma once

#include <string>

#include "plan/tree_spec.h"

namespace shardproof::detail {

// The flat key of the child at `key`, given its parent's flat key and its parent's path.
inline std::string flat_key(const std::string& parent, const LinkedPath& path, const Key& key) {
  return path.key ? parent + "." + to_text(key) : to_text(key);
}

// Calls `visit(flat_key, node, path)` for each tensor and each non-tensor leaf, in order.
template <class Node, class Visit>
void for_each_flat_leaf(Node& node, const Visit& visit, const std::string& name = {},
                        const LinkedPath& path = {}) {
  if (node.template get_if<TensorRef>() || is_non_tensor_leaf(node)) return visit(name, node, path);
  for_each_child(node, [&](const Key& key, Node& child) {
    for_each_flat_leaf(child, visit, flat_key(name, path, key), path.child(key));
  });
}

}  // namespace shardproof::detail
