#include "plan/match.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/wire.h"
#include "plan/flat_keys.h"

namespace shardproof::detail {
namespace {

bool is_empty_sequence(const TreeSpec& node) {
  const auto* items = sequence_of(node);
  return items && items->empty();
}

std::set<Path> decode_paths(std::string_view bytes) {
  std::set<Path> paths;
  for (WireReader in(bytes); !in.done();) {
    Path path(in.count());
    for (Key& key : path) key = read_key(in);
    paths.insert(std::move(path));
  }
  return paths;
}

bool lies_in_any(Path path, const std::set<Path>& subtrees) {
  while (!path.empty() && !subtrees.contains(path)) path.pop_back();
  return !path.empty();
}

class Matcher {
 public:
  Matcher(const Manifest& source, Manifest& target, const MatchRules& rules, ErrorCollector& errors)
      : source_(source), target_(target), rules_(rules), errors_(errors) {}

  Match run() {
    result_.tensors.reserve(target_.tensors.size());
    if (rules_.flat_keys) {
      match_flat_keys();
    } else {
      match_nodes(source_.tree, target_.tree, {});
    }
    return std::move(result_);
  }

 private:
  // Whether the node is an unreadable part of the source. If so, reports its error.
  bool is_unreadable(const TreeSpec& from) {
    const Error* error = rules_.unreadable ? error_at(from, *rules_.unreadable) : nullptr;
    if (error) errors_.add(error->kind(), [&] { return error->what(); });
    return error != nullptr;
  }

  void match_nodes(const TreeSpec& from, TreeSpec& to, const LinkedPath& path) {
    if (is_unreadable(from)) return;
    const auto* from_dict = from.get_if<TreeSpec::Dict>();
    auto* to_dict = to.get_if<TreeSpec::Dict>();
    if (from_dict && to_dict) return match_dicts(*from_dict, *to_dict, path);

    const bool from_leaf = from.get_if<TensorRef>() || is_non_tensor_leaf(from);
    const bool to_leaf = to.get_if<TensorRef>() || is_non_tensor_leaf(to);
    if (from_leaf && to_leaf) return match_leaves(from, to, path);

    if (sequence_of(from) && sequence_of(to) && (!from_leaf || is_empty_sequence(from)) &&
        (!to_leaf || is_empty_sequence(to))) {
      return match_sequences(*sequence_of(from), *sequence_of(to), path);
    }
    if (!rules_.strict) return;
    const bool empty = to_dict && to_dict->empty();
    differ(empty ? ErrorKind::unexpected_key : ErrorKind::missing_key, from, to, path);
  }

  void match_dicts(const TreeSpec::Dict& from, TreeSpec::Dict& to, const LinkedPath& path) {
    KeyFinder finder(from);
    std::vector<bool> matched(from.size());
    size_t guess = 0;
    for (auto& [key, child] : to) {
      if (const auto position = finder.find(key, guess)) {
        matched[*position] = true;
        guess = *position + 1;
        match_nodes(from[*position].second, child, path.child(key));
      } else {
        missing(path.child(key));
      }
    }
    for (size_t i = 0; i < from.size(); ++i) {
      if (!matched[i]) unmatched(path.child(from[i].first));
    }
  }

  void match_sequences(const std::vector<TreeSpec>& from, std::vector<TreeSpec>& to,
                       const LinkedPath& path) {
    for (size_t i = 0; i < std::max(from.size(), to.size()); ++i) {
      const Key key(static_cast<int64_t>(i));
      if (i >= from.size()) {
        missing(path.child(key));
      } else if (i >= to.size()) {
        unmatched(path.child(key));
      } else {
        match_nodes(from[i], to[i], path.child(key));
      }
    }
  }

  void match_leaves(const TreeSpec& from, TreeSpec& to, const LinkedPath& path) {
    const auto* from_ref = from.get_if<TensorRef>();
    const auto* to_ref = to.get_if<TensorRef>();
    if (!from_ref && !to_ref) {
      to = from;
      return;
    }
    if (!from_ref || !to_ref) return differ(ErrorKind::dtype_mismatch, from, to, path);

    const TensorSpec& given = source_.tensors[from_ref->id];
    const TensorSpec& wanted = target_.tensors[to_ref->id];
    if (given.shape != wanted.shape) {
      return errors_.add(ErrorKind::shape_mismatch, [&] {
        return contrast(path, "has shape " + to_text(given.shape), to_text(wanted.shape));
      });
    }
    if (given.dtype != wanted.dtype && !rules_.cast) {
      errors_.add(ErrorKind::dtype_mismatch, [&] {
        return contrast(path, "is " + std::string(given.dtype->name),
                        std::string(wanted.dtype->name));
      });
    }
    result_.tensors.push_back({from_ref, to_ref->id});
  }

  void match_flat_keys() {
    struct Leaf {
      const TreeSpec* node;
      bool matched = false;
    };
    std::unordered_map<std::string, Leaf> leaves;
    for_each_flat_leaf(source_.tree, [&](const std::string& key, const TreeSpec& node,
                                         const LinkedPath&) { leaves.emplace(key, Leaf{&node}); });
    const auto is_inside_unreadable = [&](std::string key) {
      for (size_t dot = key.rfind('.'); dot != std::string::npos; dot = key.rfind('.')) {
        key.resize(dot);
        const auto found = leaves.find(key);
        if (found != leaves.end() && is_unreadable(*found->second.node)) {
          return found->second.matched = true;
        }
      }
      return false;
    };
    for_each_flat_leaf(target_.tree,
                       [&](const std::string& key, TreeSpec& node, const LinkedPath& path) {
                         if (const auto found = leaves.find(key); found != leaves.end()) {
                           found->second.matched = true;
                           if (!is_unreadable(*found->second.node))
                             match_leaves(*found->second.node, node, path);
                         } else if (!is_inside_unreadable(key) &&
                                    (!is_empty_sequence(node) || !leaves.contains(key + ".0"))) {
                           missing(path);
                         }
                       });
    for_each_flat_leaf(source_.tree,
                       [&](const std::string& key, const TreeSpec&, const LinkedPath& path) {
                         if (!leaves.at(key).matched) unmatched(path);
                       });
  }

  void missing(const LinkedPath& path) {
    if (!rules_.strict) return;
    errors_.add(ErrorKind::missing_key,
                [&] { return "the template has " + quoted(path) + ", but the source does not"; });
  }

  void unmatched(const LinkedPath& path) {
    if (rules_.strict) result_.unmatched.push_back(path.to_path());
  }

  void differ(ErrorKind kind, const TreeSpec& from, const TreeSpec& to, const LinkedPath& path) {
    errors_.add(kind, [&] { return contrast(path, "is " + summary(from), summary(to)); });
  }

  static std::string contrast(const LinkedPath& path, const std::string& from,
                              const std::string& to) {
    return quoted(path) + " " + from + " in the source, but " + to + " in the template";
  }

  const Manifest& source_;
  Manifest& target_;
  const MatchRules& rules_;
  ErrorCollector& errors_;
  Match result_;
};

}  // namespace

Match match(const Manifest& source, Manifest& target, const MatchRules& rules,
            ErrorCollector& errors) {
  return Matcher(source, target, rules, errors).run();
}

std::string encode(const std::vector<Path>& unmatched) {
  WireWriter out;
  for (const Path& path : unmatched) {
    out.number(std::ssize(path));
    for (const Key& key : path) write_key(out, key);
  }
  return out.take();
}

std::string unmatched_by_both(std::string_view first, std::string_view second) {
  if (first.empty() || second.empty()) return {};
  if (first == second) return std::string(first);
  const std::set<Path> a = decode_paths(first);
  const std::set<Path> b = decode_paths(second);
  std::vector<Path> both;
  for (const Path& path : a) {
    if (lies_in_any(path, b)) both.push_back(path);
  }
  for (const Path& path : b) {
    if (!a.contains(path) && lies_in_any(path, a)) both.push_back(path);
  }
  return encode(both);
}

void check_unexpected_keys(std::string_view unmatched, ErrorCollector& errors,
                           const std::function<bool(const Path&)>& counts) {
  for (const Path& path : decode_paths(unmatched)) {
    if (counts && !counts(path)) continue;
    return errors.add(ErrorKind::unexpected_key, [&] {
      return "the source has " + quoted(path) + ", but no rank's template does";
    });
  }
}

}  // namespace shardproof::detail
