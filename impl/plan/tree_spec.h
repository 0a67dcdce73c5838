// TreeSpec is a state's tree with an id in place of each tensor. It keeps the containers and the
// non-tensor values, and needs no LibTorch. The functions here walk such trees, and name their
// nodes in error messages.
#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "shardproof/error.h"
#include "shardproof/tree.h"

namespace shardproof::detail {

// An index into a table of tensors. Tied leaves have the same one.
struct TensorRef {
  int id;
};

using TreeSpec = Tree<TensorRef>;

// Dict keys and list positions, from the root down.
using Path = std::vector<Key>;

// The deepest nesting that a state may have.
inline constexpr int kMaxDepth = 200;

// Returns the items of a list or tuple, or null for any other node.
template <class... Tensors>
const std::vector<Tree<Tensors...>>* sequence_of(const Tree<Tensors...>& node) {
  if (const auto* list = node.template get_if<typename Tree<Tensors...>::List>()) return list;
  return node.template get_if<typename Tree<Tensors...>::Tuple>();
}
template <class... Tensors>
std::vector<Tree<Tensors...>>* sequence_of(Tree<Tensors...>& node) {
  return const_cast<std::vector<Tree<Tensors...>>*>(sequence_of(std::as_const(node)));
}

// Whether the node is a non-tensor leaf: a scalar, an opaque value, or a list or tuple with no
// tensor or dict inside.
bool is_non_tensor_leaf(const TreeSpec& node);

// Copies a tree into one of type `To`, replacing each tensor leaf, in order, by what `on_tensor`
// returns for it. Throws Error (unsupported) if it is nested deeper than kMaxDepth.
template <class To, class From, class OnTensor>
To map_tensors(const From& tree, const OnTensor& on_tensor, int depth = 0) {
  if (depth > kMaxDepth) {
    throw Error(ErrorKind::unsupported,
                "the state is nested more than " + std::to_string(kMaxDepth) + " deep");
  }
  const auto convert_items = [&](auto result, const std::vector<From>& items) {
    result.reserve(items.size());
    for (const From& item : items) result.push_back(map_tensors<To>(item, on_tensor, depth + 1));
    return To(std::move(result));
  };
  return std::visit(
      [&]<class T>(const T& value) -> To {
        if constexpr (std::is_same_v<T, typename From::Dict>) {
          typename To::Dict dict;
          dict.reserve(value.size());
          for (const auto& [key, child] : value) {
            dict.emplace_back(key, map_tensors<To>(child, on_tensor, depth + 1));
          }
          return To(std::move(dict));
        } else if constexpr (std::is_same_v<T, typename From::List>) {
          return convert_items(typename To::List(), value);
        } else if constexpr (std::is_same_v<T, typename From::Tuple>) {
          return convert_items(typename To::Tuple(), value);
        } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, None> ||
                             std::is_same_v<T, std::string> || std::is_same_v<T, Bytes> ||
                             std::is_same_v<T, Opaque>) {
          return To(value);
        } else {
          return on_tensor(value);
        }
      },
      tree.value());
}

template <class Node>
size_t child_count(const Node& node) {
  if (const auto* dict = node.template get_if<typename Node::Dict>()) return dict->size();
  const auto* items = sequence_of(node);
  return items ? items->size() : 0;
}

// Calls `visit(key, child)` for each entry of a dict, or each item of a list or tuple.
template <class Node, class Visit>
void for_each_child(Node& node, const Visit& visit) {
  if (auto* dict = node.template get_if<typename Node::Dict>()) {
    for (auto& entry : *dict) visit(std::as_const(entry.first), entry.second);
  } else if (auto* items = sequence_of(node)) {
    for (int64_t i = 0; i < std::ssize(*items); ++i) visit(Key(i), (*items)[i]);
  }
}

// Calls `visit(ref)` for each tensor leaf, in order.
template <class Node, class Visit>
void for_each_tensor(Node& node, const Visit& visit) {
  if (auto* ref = node.template get_if<TensorRef>()) visit(*ref);
  for_each_child(node, [&](const Key&, Node& child) { for_each_tensor(child, visit); });
}

// A node's path as a linked list on the stack of a recursive walk, so that no Path is built unless
// an error needs one. It points to its parent and its key, which must outlive it.
struct LinkedPath {
  const LinkedPath* parent = nullptr;
  const Key* key = nullptr;  // Null at the root.

  LinkedPath child(const Key& next) const { return {this, &next}; }
  Path to_path() const;
};

// Looks up keys in a dict, which must outlive it and may be appended to between calls. Dicts that
// are compared usually have their keys in the same order, so it builds a hash table only once a
// guess is wrong.
class KeyFinder {
 public:
  explicit KeyFinder(const TreeSpec::Dict& dict) : dict_(dict) {}

  // Returns the key's position in the dict, if it is there. Position `guess` is tried first.
  std::optional<size_t> find(const Key& key, size_t guess);

 private:
  const TreeSpec::Dict& dict_;
  std::unordered_map<Key, size_t> positions_;
  size_t indexed_ = 0;
};

// A string key as it is, an integer in decimal.
std::string to_text(const Key& key);

// For messages: 'optim/state/0', or "the root".
std::string quoted(const Path& path);
std::string quoted(const LinkedPath& path);

// For messages: the quoted path of the first leaf that refers to that tensor.
std::string quoted_path_of(const TreeSpec& tree, int tensor);

// For messages: a non-tensor leaf much as Python shows it, or what kind of node it is.
std::string summary(const TreeSpec& node);

}  // namespace shardproof::detail
