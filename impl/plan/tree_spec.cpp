#include "plan/tree_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <string_view>
#include <variant>

namespace shardproof::detail {
namespace {

constexpr size_t kSummaryLength = 80;

bool find_tensor(const TreeSpec& node, int tensor, const LinkedPath& path, Path& found) {
  if (const auto* ref = node.get_if<TensorRef>(); ref && ref->id == tensor) {
    found = path.to_path();
    return true;
  }
  bool done = false;
  for_each_child(node, [&](const Key& key, const TreeSpec& child) {
    done = done || find_tensor(child, tensor, path.child(key), found);
  });
  return done;
}

void add_to_quoted(std::string& text, const Key& key) {
  text += text.empty() ? '\'' : '/';
  size_t at = text.size();
  if (const auto* name = std::get_if<std::string>(&key)) {
    text += *name;
  } else {
    text += to_text(key);
  }
  while ((at = text.find('\0', at)) != std::string::npos) text.replace(at, 1, "\\0");
}

void add_to_quoted(std::string& text, const LinkedPath& path) {
  if (!path.key) return;
  add_to_quoted(text, *path.parent);
  add_to_quoted(text, *path.key);
}

std::string close_quoted(std::string text) {
  return text.empty() ? "the root" : std::move(text) + "'";
}

std::string float_text(double value) {
  char digits[32];
  std::string text(digits, std::to_chars(digits, std::end(digits), value).ptr);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

// Truncates long text, without splitting a UTF-8 character.
std::string shortened(const std::string& text) {
  if (text.size() <= kSummaryLength) return text;
  size_t end = kSummaryLength;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return text.substr(0, end) + "...";
}

std::string bytes_text(const std::string& bytes) {
  std::string text = "b'";
  for (const unsigned char byte : std::string_view(bytes).substr(0, kSummaryLength)) {
    text += fmt::format("\\x{:02x}", byte);
  }
  return shortened(text + "'");
}

std::string value_text(const TreeSpec& node) {
  if (const auto* flag = node.get_if<bool>()) return *flag ? "True" : "False";
  if (const auto* number = node.get_if<int64_t>()) return std::to_string(*number);
  if (const auto* number = node.get_if<double>()) return float_text(*number);
  if (const auto* text = node.get_if<std::string>()) return "'" + shortened(*text) + "'";
  if (const auto* bytes = node.get_if<Bytes>()) return bytes_text(bytes->data);
  if (const auto* opaque = node.get_if<Opaque>()) return "<" + shortened(opaque->type) + ">";
  const auto* items = sequence_of(node);
  if (!items) return "None";
  std::string text;
  for (const TreeSpec& item : *items) {
    if (text.size() > kSummaryLength) break;
    if (!text.empty()) text += ", ";
    text += value_text(item);
  }
  return node.get_if<TreeSpec::List>() ? "[" + shortened(text) + "]" : "(" + shortened(text) + ")";
}

}  // namespace

bool is_non_tensor_leaf(const TreeSpec& node) {
  if (const auto* items = sequence_of(node)) return std::ranges::all_of(*items, is_non_tensor_leaf);
  return !node.get_if<TensorRef>() && !node.get_if<TreeSpec::Dict>();
}

Path LinkedPath::to_path() const {
  Path keys;
  for (const LinkedPath* step = this; step->key; step = step->parent) keys.push_back(*step->key);
  std::reverse(keys.begin(), keys.end());
  return keys;
}

std::optional<size_t> KeyFinder::find(const Key& key, size_t guess) {
  if (guess < dict_.size() && dict_[guess].first == key) return guess;
  for (; indexed_ < dict_.size(); ++indexed_) positions_.emplace(dict_[indexed_].first, indexed_);
  const auto found = positions_.find(key);
  if (found == positions_.end()) return std::nullopt;
  return found->second;
}

std::string to_text(const Key& key) {
  const auto* number = std::get_if<int64_t>(&key);
  return number ? std::to_string(*number) : std::get<std::string>(key);
}

std::string quoted(const Path& path) {
  std::string text;
  for (const Key& key : path) add_to_quoted(text, key);
  return close_quoted(std::move(text));
}

std::string quoted(const LinkedPath& path) {
  std::string text;
  add_to_quoted(text, path);
  return close_quoted(std::move(text));
}

std::string quoted_path_of(const TreeSpec& tree, int tensor) {
  Path found;
  find_tensor(tree, tensor, {}, found);
  return quoted(found);
}

std::string summary(const TreeSpec& node) {
  if (is_non_tensor_leaf(node)) return value_text(node);
  if (node.get_if<TensorRef>()) return "a tensor";
  if (const auto* dict = node.get_if<TreeSpec::Dict>()) {
    return dict->empty() ? "an empty dict" : "a dict";
  }
  return node.get_if<TreeSpec::List>() ? "a list" : "a tuple";
}

}  // namespace shardproof::detail
