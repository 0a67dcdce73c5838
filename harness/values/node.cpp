#include "values/node.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "values/text.h"

namespace harness {
namespace {

using Kind = Node::Kind;

constexpr size_t kLongestShown = 120;

std::string show_items(const Node& node, char open, char close) {
  std::string text(1, open);
  for (size_t i = 0; i < node.items.size() && text.size() < kLongestShown; ++i) {
    if (i > 0) text += ", ";
    if (node.is_dict()) text += show(node.keys[i]) + ": ";
    text += show(node.items[i]);
  }
  if (node.kind == Kind::tuple && node.items.size() == 1) text += ',';
  return shorten(text + close, kLongestShown);
}

}  // namespace

bool Node::is_container() const {
  return is_dict() || std::ranges::any_of(items, [](const Node& item) {
           return item.is_tensor() || item.is_container();
         });
}

void Node::add(Key key, Node item) {
  if (is_dict()) keys.push_back(std::move(key));
  items.push_back(std::move(item));
}

ItemIndex::ItemIndex(const Node& container) {
  positions_.reserve(container.items.size());
  for (size_t i = 0; i < container.items.size(); ++i) positions_.emplace(container.key(i), i);
}

std::optional<size_t> ItemIndex::find(const Key& key) const {
  const auto found = positions_.find(key);
  return found == positions_.end() ? std::nullopt : std::optional(found->second);
}

bool same(const Node& a, const Node& b) {
  if (a.kind != b.kind || a.integer != b.integer || a.text != b.text ||
      std::bit_cast<uint64_t>(a.real) != std::bit_cast<uint64_t>(b.real) ||
      a.items.size() != b.items.size()) {
    return false;
  }
  if (!a.is_dict()) return std::ranges::equal(a.items, b.items, same);
  const ItemIndex index(b);
  for (size_t i = 0; i < a.items.size(); ++i) {
    const auto other = index.find(a.keys[i]);
    if (!other || !same(a.items[i], b.items[*other])) return false;
  }
  return true;
}

std::string show(const Node& node) {
  switch (node.kind) {
    case Kind::none:
      return "None";
    case Kind::boolean:
      return node.integer != 0 ? "True" : "False";
    case Kind::integer:
      return std::to_string(node.integer);
    case Kind::real: {
      const std::string digits = fmt::format("{}", node.real);
      return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
    }
    case Kind::text:
      return quote(shorten(node.text, kLongestShown));
    case Kind::bytes:
      return "bytes " + quote(shorten(to_hex(node.text), kLongestShown));
    case Kind::list:
      return show_items(node, '[', ']');
    case Kind::tuple:
      return show_items(node, '(', ')');
    case Kind::dict:
      return show_items(node, '{', '}');
    case Kind::tensor:
      return "a tensor";
    case Kind::other:
      break;
  }
  return shorten(node.text, kLongestShown);
}

std::string show(const Key& key) {
  return std::holds_alternative<int64_t>(key) ? key_text(key) : quote(key_text(key));
}

std::string type_name(const Node& node) {
  static constexpr const char* kNames[] = {"None", "bool",  "int",  "float",  "str",   "bytes",
                                           "list", "tuple", "dict", "tensor", "object"};
  return kNames[static_cast<size_t>(node.kind)];
}

std::string key_text(const Key& key) {
  const auto* number = std::get_if<int64_t>(&key);
  return number != nullptr ? std::to_string(*number) : std::get<std::string>(key);
}

std::string join_path(const std::string& path, const Key& key) {
  return path.empty() ? key_text(key) : path + "/" + key_text(key);
}

const Node* find_path(const Node& root, std::string_view path) {
  for (size_t i = 0; i < root.items.size(); ++i) {
    const std::string key = key_text(root.key(i));
    if (path == key) return &root.items[i];
    if (path.starts_with(key) && path[key.size()] == '/') {
      if (const Node* found = find_path(root.items[i], path.substr(key.size() + 1))) return found;
    }
  }
  return nullptr;
}

}  // namespace harness
