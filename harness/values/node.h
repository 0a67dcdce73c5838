// The tree of a state dict: nested dicts, lists and tuples with tensors and plain values as leaves.
//
// Tensors are stored in a table beside the tree, and a tensor leaf holds only its position in that
// table. So one tree type serves both what the model expects and what a rank reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

namespace harness {

// A dict key, or the position of an item in a list or tuple.
using Key = std::variant<int64_t, std::string>;

// One node of the tree. `kind` decides which of the other fields are in use.
struct Node {
  // `other` is a value that the code under test returned and that no scenario can express. Its
  // `text` describes it.
  enum class Kind { none, boolean, integer, real, text, bytes, list, tuple, dict, tensor, other };

  Kind kind = Kind::none;
  int64_t integer = 0;  // An int, a bool as 0 or 1, or a tensor's position in the table.
  double real = 0;
  std::string text;         // The contents of a str or of a bytes value.
  std::vector<Node> items;  // The children of a list, tuple or dict.
  std::vector<Key> keys;    // For a dict, the key of each item.

  static Node tensor(size_t position) {
    return {.kind = Kind::tensor, .integer = static_cast<int64_t>(position)};
  }

  bool is_tensor() const { return kind == Kind::tensor; }
  bool is_dict() const { return kind == Kind::dict; }
  bool is_sequence() const { return kind == Kind::list || kind == Kind::tuple; }

  // True for a dict, and for a list or tuple with a tensor or dict anywhere inside. Every other
  // node is a leaf, so a list of numbers is a single leaf.
  bool is_container() const;

  // Returns the key of item `i` in a dict, or `i` itself in a list or tuple.
  Key key(size_t i) const { return is_dict() ? keys[i] : Key(static_cast<int64_t>(i)); }

  // Appends an item. `key` is ignored unless this node is a dict.
  void add(Key key, Node item);
};

// Finds the position of a container's item by its key, in constant time. The index copies the keys,
// so it does not see later changes to the container.
class ItemIndex {
 public:
  explicit ItemIndex(const Node& container);
  std::optional<size_t> find(const Key& key) const;

 private:
  std::unordered_map<Key, size_t> positions_;
};

// Whether two trees are equal in type and value. Floats are compared bit for bit, and the order of
// a dict's keys does not matter. Tensor leaves are compared only by their position in the table.
bool same(const Node& a, const Node& b);

// Formats a value for a message, roughly as Python would, and cuts it short if it is long.
std::string show(const Node& node);

// Formats a key for a message, with quotes around a string: 25, "name".
std::string show(const Key& key);

// Returns the name of the node's type as a Python user knows it, such as "str" or "tuple".
std::string type_name(const Node& node);

// Formats a key as part of a path, without quotes: 25, name.
std::string key_text(const Key& key);

// Appends a key to a path. A path is keys joined by "/", and the root's path is empty.
std::string join_path(const std::string& path, const Key& key);

// Returns the node at a path such as "optim/state/0/step", or null if there is none. Keys may
// themselves contain "/".
const Node* find_path(const Node& root, std::string_view path);

// Calls visit(path, leaf) for every leaf, in order. N is Node or const Node.
template <class N, class Visit>
void for_each_leaf(N& node, const Visit& visit, const std::string& path = "") {
  if (!node.is_container()) {
    visit(path, node);
    return;
  }
  for (size_t i = 0; i < node.items.size(); ++i) {
    for_each_leaf(node.items[i], visit, join_path(path, node.key(i)));
  }
}

}  // namespace harness
