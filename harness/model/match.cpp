#include "model/match.h"

#include <fmt/format.h>

#include <algorithm>

namespace harness {

using enum ErrorKind;

void Match::pair_up(const Node& source, Node& target, const std::string& path,
                    std::vector<Pair>& pairs) {
  const bool source_opens = source.is_container();
  const bool target_opens = target.is_container();
  if (!source_opens && !target_opens) {
    claimed_.insert(&source);
    pairs.push_back({path, &source, &target});
    return;
  }
  const bool alike = source.is_dict() ? target.is_dict()
                                      : source.is_sequence() && target.is_sequence() &&
                                            (source_opens || source.items.empty()) &&
                                            (target_opens || target.items.empty());
  if (!alike) {
    // This is refused even if another rank's template matches the source at this path.
    if (options_.strict) {
      refusals_.add(target.is_dict() && target.items.empty() ? unexpected_key : missing_key,
                    fmt::format("{} is a {} in the template and a {} in the source", path,
                                type_name(target), type_name(source)));
    }
    return;
  }
  claimed_.insert(&source);
  const ItemIndex index(source);
  for (size_t i = 0; i < target.items.size(); ++i) {
    const std::string item_path = join_path(path, target.key(i));
    if (const auto position = index.find(target.key(i))) {
      pair_up(source.items[*position], target.items[i], item_path, pairs);
    } else if (options_.strict) {
      refusals_.add(missing_key, "only the template has " + item_path);
    }
  }
}

bool Match::fits(const std::string& path, const Tensor& source, const Tensor& target) {
  const auto refuse = [&](ErrorKind kind, std::string_view given, std::string_view wanted) {
    refusals_.add(
        kind, fmt::format("{} is {} in the source and {} in the template", path, given, wanted));
    return false;
  };
  if (source.shape != target.shape) {
    return refuse(shape_mismatch, show(source.shape), show(target.shape));
  }
  if (source.sharding.terms > 1 && source.sharding.terms != target.sharding.terms) {
    return refuse(shape_mismatch, "one term of a sum", "no such term");
  }
  for (const Region& wanted : target.sharding.regions) {
    int64_t covered = 0;
    for (const Region& given : source.sharding.regions) covered += common_volume(given, wanted);
    if (covered != wanted.volume()) return refuse(shape_mismatch, "some shards", "others");
  }
  if (source.dtype != target.dtype && !options_.cast) {
    return refuse(dtype_mismatch, source.dtype->name, target.dtype->name);
  }
  return true;
}

std::vector<Match::Pair> Match::fitting_pairs(State& target) {
  std::vector<Pair> pairs;
  pair_up(source_.tree, target.tree, "", pairs);
  std::erase_if(pairs, [&](const Pair& pair) {
    if (pair.source->is_tensor() != pair.target->is_tensor()) {
      refusals_.add(dtype_mismatch, pair.path + " is a tensor on one side only");
      return true;
    }
    return pair.source->is_tensor() &&
           !fits(pair.path, source_.tensor(*pair.source), target.tensor(*pair.target));
  });
  return pairs;
}

ContentPtr Match::content_for(const std::string& path, const Tensor& source,
                              const Tensor& target) const {
  if (source.is_meta()) return nullptr;
  if (source.sharding.terms == 1 && target.sharding.term > 0) {
    return zero_content(target.shape, target.dtype);
  }
  if (!casts_cleanly(*source.content, *target.dtype)) {
    throw ScenarioError(options_.where,
                        fmt::format("casting {} from {} to {} has no defined result", path,
                                    source.dtype->name, target.dtype->name),
                        "give the tensor values that the new dtype can hold");
  }
  return cast_content(source.content, target.dtype);
}

State Match::fill(State target) {
  std::unordered_map<const Tensor*, std::pair<std::string, const Tensor*>> filled_from;
  for (const auto& [path, source_leaf, target_leaf] : fitting_pairs(target)) {
    if (!source_leaf->is_tensor()) {
      *target_leaf = *source_leaf;
      continue;
    }
    const Tensor& source = source_.tensor(*source_leaf);
    Tensor& tensor = target.tensor(*target_leaf);
    if (source.is_meta()) {
      refusals_.add(unsupported, path + " is a meta tensor in the source, and has no data");
      continue;
    }
    const auto& [first_path, first] = filled_from.try_emplace(&tensor, path, &source).first->second;
    for (const Region& region : tensor.sharding.regions) {
      if (!same_bytes(*first->content, *source.content, region)) {
        refusals_.add(replica_mismatch,
                      fmt::format("{} and {} are tied in the template, and differ in the source",
                                  first_path, path));
      }
    }
    tensor.content = content_for(path, source, tensor);
    if (tensor.is_meta()) {
      tensor.device = options_.device;
      tensor.allocation = 0;
      tensor.views.clear();
    }
  }
  return target;
}

State Match::shaped_like(State target) {
  State result{.tree = source_.tree};
  std::unordered_map<const Node*, Node> leaves;
  // For each source tensor, the positions in `result` of the tensors that were cut from it.
  std::vector<std::vector<size_t>> cuts(source_.tensors.size());
  for (const auto& [path, source_leaf, target_leaf] : fitting_pairs(target)) {
    if (!source_leaf->is_tensor()) continue;
    const Tensor& declared = target.tensor(*target_leaf);
    std::vector<size_t>& made = cuts[source_leaf->integer];
    auto cut = std::ranges::find_if(made, [&](size_t position) {
      return result.tensors[position].sharding == declared.sharding;
    });
    if (cut == made.end()) {
      Tensor tensor = source_.tensor(*source_leaf);
      tensor.content = content_for(path, tensor, declared);
      tensor.sharding = declared.sharding;
      cut = made.insert(cut, result.tensors.size());
      result.tensors.push_back(std::move(tensor));
    }
    leaves[source_leaf] = Node::tensor(*cut);
  }
  const auto relink = [&](const auto& self, const Node& from, Node& to) -> void {
    if (from.is_tensor()) to = leaves[&from];
    for (size_t i = 0; i < from.items.size(); ++i) self(self, from.items[i], to.items[i]);
  };
  relink(relink, source_.tree, result.tree);
  return result;
}

void Match::refuse_unexpected_keys() {
  if (options_.strict) refuse_unclaimed(source_.tree, "");
}

void Match::refuse_unclaimed(const Node& node, const std::string& path) {
  if (!claimed_.contains(&node)) {
    refusals_.add(unexpected_key, "only the source has " + path);
  } else if (node.is_container()) {
    for (size_t i = 0; i < node.items.size(); ++i) {
      refuse_unclaimed(node.items[i], join_path(path, node.key(i)));
    }
  }
}

}  // namespace harness
