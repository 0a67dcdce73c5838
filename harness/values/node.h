// A state's tree. Tensors live in a table beside it, and a leaf holds its position in that table,
// so one tree type serves what the model expects and what a rank reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

namespace harness {

using Key = std::variant<int64_t, std::string>;

struct Node {
  // `other` is something that a subject returned and no scenario can hold; `text` describes it.
  enum class Kind { none, boolean, integer, real, text, bytes, list, tuple, dict, tensor, other };

  Kind kind = Kind::none;
  int64_t integer = 0;  // Also a bool, and a tensor's position in the table.
  double real = 0;
  std::string text;  // Also bytes.
  std::vector<Node> items;
  std::vector<Key> keys;  // A dict's, one for each item.

  static Node tensor(size_t position) {
    return {.kind = Kind::tensor, .integer = static_cast<int64_t>(position)};
  }

  bool is_tensor() const { return kind == Kind::tensor; }
  bool is_dict() const { return kind == Kind::dict; }
  bool is_sequence() const { return kind == Kind::list || kind == Kind::tuple; }

  // True for a dict, and for a list or tuple with a tensor or dict inside; all else is a leaf.
  bool is_container() const;

  // The dict key or the position of item `i`.
  Key key(size_t i) const { return is_dict() ? keys[i] : Key(static_cast<int64_t>(i)); }

  void add(Key key, Node item);
};

// Finds a container's items by key, in constant time.
class ItemIndex {
 public:
  explicit ItemIndex(const Node& container);
  std::optional<size_t> find(const Key& key) const;

 private:
  std::unordered_map<Key, size_t> positions_;
};

// Equal in type and value, floats bit for bit, dicts in any order.
bool same(const Node& a, const Node& b);

std::string show(const Node& node);  // As Python would, cut short if it is long.
std::string show(const Key& key);    // 25, "name"
std::string type_name(const Node& node);

std::string key_text(const Key& key);  // 25, name
std::string join_path(const std::string& path, const Key& key);

// The node at a path such as "optim/state/0/step", or null. Keys may themselves contain "/".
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
