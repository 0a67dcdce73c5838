#include "plan/match.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "plan/flat_keys.h"

namespace shardproof::detail {
namespace {

bool is_empty_sequence(const Outline& node) {
  const auto* items = sequence_of(node);
  return items && items->empty();
}

class Matcher {
 public:
  Matcher(const Manifest& source, Manifest& target, const MatchRules& rules, Findings& findings)
      : source_(source), target_(target), rules_(rules), findings_(findings) {}

  Match run() {
    if (rules_.flat_keys) {
      match_flat_keys();
    } else {
      match_nodes(source_.tree, target_.tree, {});
    }
    return std::move(result_);
  }

 private:
  // If it is, adds why.
  bool is_unreadable(const Outline& from) {
    const Error* error = rules_.unreadable ? error_at(from, *rules_.unreadable) : nullptr;
    if (error) findings_.add(error->kind(), [&] { return error->what(); });
    return error != nullptr;
  }

  void match_nodes(const Outline& from, Outline& to, const Trail& trail) {
    if (is_unreadable(from)) return;
    const auto* from_dict = from.get_if<Outline::Dict>();
    auto* to_dict = to.get_if<Outline::Dict>();
    if (from_dict && to_dict) return match_dicts(*from_dict, *to_dict, trail);

    const bool from_leaf = from.get_if<TensorRef>() || is_value(from);
    const bool to_leaf = to.get_if<TensorRef>() || is_value(to);
    if (from_leaf && to_leaf) return match_leaves(from, to, trail);

    if (sequence_of(from) && sequence_of(to) && (!from_leaf || is_empty_sequence(from)) &&
        (!to_leaf || is_empty_sequence(to))) {
      return match_sequences(*sequence_of(from), *sequence_of(to), trail);
    }
    if (!rules_.strict) return;
    const bool empty = to_dict && to_dict->empty();
    differ(empty ? ErrorKind::unexpected_key : ErrorKind::missing_key, from, to, trail);
  }

  void match_dicts(const Outline::Dict& from, Outline::Dict& to, const Trail& trail) {
    KeyFinder finder(from);
    std::vector<bool> claimed(from.size());
    size_t guess = 0;
    for (auto& [key, child] : to) {
      if (const auto position = finder.find(key, guess)) {
        claimed[*position] = true;
        guess = *position + 1;
        match_nodes(from[*position].second, child, trail.then(key));
      } else {
        missing(trail.then(key));
      }
    }
    for (size_t i = 0; i < from.size(); ++i) {
      if (!claimed[i]) unclaimed(trail.then(from[i].first));
    }
  }

  void match_sequences(const std::vector<Outline>& from, std::vector<Outline>& to,
                       const Trail& trail) {
    for (size_t i = 0; i < std::max(from.size(), to.size()); ++i) {
      const Key key(static_cast<int64_t>(i));
      if (i >= from.size()) {
        missing(trail.then(key));
      } else if (i >= to.size()) {
        unclaimed(trail.then(key));
      } else {
        match_nodes(from[i], to[i], trail.then(key));
      }
    }
  }

  void match_leaves(const Outline& from, Outline& to, const Trail& trail) {
    const auto* from_ref = from.get_if<TensorRef>();
    const auto* to_ref = to.get_if<TensorRef>();
    if (!from_ref && !to_ref) {
      to = from;
      return;
    }
    if (!from_ref || !to_ref) return differ(ErrorKind::dtype_mismatch, from, to, trail);

    const TensorSpec& given = source_.tensors[from_ref->id];
    const TensorSpec& wanted = target_.tensors[to_ref->id];
    if (given.shape != wanted.shape) {
      return findings_.add(ErrorKind::shape_mismatch, [&] {
        return contrast(trail, "has shape " + to_text(given.shape), to_text(wanted.shape));
      });
    }
    if (given.dtype != wanted.dtype && !rules_.cast) {
      findings_.add(ErrorKind::dtype_mismatch, [&] {
        return contrast(trail, "is " + std::string(given.dtype->name),
                        std::string(wanted.dtype->name));
      });
    }
    result_.tensors.push_back({from_ref, to_ref->id});
  }

  void match_flat_keys() {
    struct Leaf {
      const Outline* node;
      bool claimed = false;
    };
    std::unordered_map<std::string, Leaf> leaves;
    for_each_flat_leaf(source_.tree, [&](const std::string& key, const Outline& node,
                                         const Trail&) { leaves.emplace(key, Leaf{&node}); });
    const auto is_inside_unreadable = [&](std::string key) {
      for (size_t dot = key.rfind('.'); dot != std::string::npos; dot = key.rfind('.')) {
        key.resize(dot);
        const auto found = leaves.find(key);
        if (found != leaves.end() && is_unreadable(*found->second.node)) {
          return found->second.claimed = true;
        }
      }
      return false;
    };
    for_each_flat_leaf(target_.tree,
                       [&](const std::string& key, Outline& node, const Trail& trail) {
                         if (const auto found = leaves.find(key); found != leaves.end()) {
                           found->second.claimed = true;
                           if (!is_unreadable(*found->second.node))
                             match_leaves(*found->second.node, node, trail);
                         } else if (!is_inside_unreadable(key) &&
                                    (!is_empty_sequence(node) || !leaves.contains(key + ".0"))) {
                           missing(trail);
                         }
                       });
    for_each_flat_leaf(source_.tree,
                       [&](const std::string& key, const Outline&, const Trail& trail) {
                         if (!leaves.at(key).claimed) unclaimed(trail);
                       });
  }

  void missing(const Trail& trail) {
    if (!rules_.strict) return;
    findings_.add(ErrorKind::missing_key, [&] {
      return "the template has " + quoted(trail) + ", but the source does not";
    });
  }

  void unclaimed(const Trail& trail) {
    if (rules_.strict) result_.unclaimed.push_back(trail.path());
  }

  void differ(ErrorKind kind, const Outline& from, const Outline& to, const Trail& trail) {
    findings_.add(kind, [&] { return contrast(trail, "is " + summary(from), summary(to)); });
  }

  static std::string contrast(const Trail& trail, const std::string& from, const std::string& to) {
    return quoted(trail) + " " + from + " in the source, but " + to + " in the template";
  }

  const Manifest& source_;
  Manifest& target_;
  const MatchRules& rules_;
  Findings& findings_;
  Match result_;
};

}  // namespace

Match match(const Manifest& source, Manifest& target, const MatchRules& rules, Findings& findings) {
  return Matcher(source, target, rules, findings).run();
}

std::string encode(const std::vector<Path>& unclaimed) {
  WireWriter out;
  for (const Path& path : unclaimed) {
    out.number(std::ssize(path));
    for (const Key& key : path) write_key(out, key);
  }
  return out.take();
}

void find_unclaimed_by_all(const std::vector<std::string>& unclaimed, Findings& findings) {
  if (std::ranges::any_of(unclaimed, [](const std::string& paths) { return paths.empty(); }))
    return;
  std::map<Path, size_t> ranks_without;
  for (const std::string& paths : unclaimed) {
    for (WireReader in(paths); !in.done();) {
      Path path(in.count());
      for (Key& key : path) key = read_key(in);
      ++ranks_without[std::move(path)];
    }
  }
  // A rank names a subtree or some of its parts, never both, so the counts along a path add up.
  for (const auto& entry : ranks_without) {
    size_t ranks = 0;
    for (Path prefix = entry.first; !prefix.empty(); prefix.pop_back()) {
      if (const auto found = ranks_without.find(prefix); found != ranks_without.end()) {
        ranks += found->second;
      }
    }
    if (ranks < unclaimed.size()) continue;
    return findings.add(ErrorKind::unexpected_key, [&] {
      return "the source has " + quoted(entry.first) + ", but no rank's template does";
    });
  }
}

}  // namespace shardproof::detail
