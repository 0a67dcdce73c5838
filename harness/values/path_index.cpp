#include "values/path_index.h"

namespace harness {

const Node* PathIndex::find(const std::string& path) const {
  if (nodes_.empty()) add_items(root_, "");
  const auto found = nodes_.find(path);
  return found == nodes_.end() ? nullptr : found->second;
}

void PathIndex::add_items(const Node& container, const std::string& prefix) const {
  for (size_t i = 0; i < container.items.size(); ++i) {
    const Node& item = container.items[i];
    const std::string path = prefix + key_text(container.key(i));
    nodes_.try_emplace(path, &item);
    if (!item.items.empty()) add_items(item, path + "/");
  }
}

}  // namespace harness
