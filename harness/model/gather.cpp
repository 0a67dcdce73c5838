// The model of gather, local and consolidate, which turn sharded tensors into plain ones.
#include <fmt/format.h>

#include <algorithm>

#include "model/assemble.h"
#include "model/merge_states.h"
#include "model/operations.h"

namespace harness {
namespace {

using enum ErrorKind;

// The holders of each sharded tensor, by the keys on the path to it.
using Sharded = std::map<std::vector<Key>, std::vector<Holder>>;

void collect_sharded(int rank, const State& state, const Node& node, std::vector<Key>& keys,
                     Sharded& sharded) {
  if (node.is_tensor() && state.tensor(node).sharding.is_sharded()) {
    sharded[keys].push_back({rank, &state.tensor(node)});
  }
  for (size_t i = 0; i < node.items.size(); ++i) {
    keys.push_back(node.key(i));
    collect_sharded(rank, state, node.items[i], keys, sharded);
    keys.pop_back();
  }
}

// Maps each rank's sharded tensor to the assembly that it is part of.
using Assemblies = std::unordered_map<const Tensor*, std::shared_ptr<const TensorAssembly>>;

Assemblies assemble_all(const Model& model, const Name& from, Refusals& refusals) {
  const std::vector<int>& members = model.topology().members;
  Sharded sharded;
  std::vector<Key> keys;
  for (const int rank : members) {
    const State& state = model.readable(rank, from);
    collect_sharded(rank, state, state.tree, keys, sharded);
  }
  Assemblies assemblies;
  for (const auto& [all_keys, holders] : sharded) {
    std::string path;
    for (const Key& key : all_keys) path = join_path(path, key);
    if (holders.size() < members.size()) {
      refusals.add(missing_key, path + " is a sharded tensor on some ranks only");
    }
    const auto assembly = std::make_shared<const TensorAssembly>(path, holders, refusals);
    for (const Holder& holder : holders) assemblies.emplace(holder.tensor, assembly);
  }
  return assemblies;
}

State gathered(const State& source, int rank, const Assemblies& assemblies, bool cpu_offload) {
  State result{.tree = source.tree};
  for (const Tensor& tensor : source.tensors) {
    const auto assembly = assemblies.find(&tensor);
    result.tensors.push_back(assembly == assemblies.end()
                                 ? as_result(tensor)
                                 : assembly->second->whole(rank, tensor.sharding.replica));
    result.tensors.back().device = cpu_offload ? "cpu" : tensor.device;
  }
  return result;
}

Tensor local_part(const Tensor& tensor, const Region& region) {
  Tensor part = as_result(tensor);
  part.shape = region.local_shape();
  part.sharding = Sharding::whole(part.shape);
  if (tensor.content) part.content = local_content(tensor.content, region);
  return part;
}

State local_parts(const State& source) {
  State result{.tree = source.tree};
  std::vector<Node> replacements;
  for (const Tensor& tensor : source.tensors) {
    std::vector<Region> regions = tensor.sharding.regions;
    if (regions.empty()) {
      Shape empty = tensor.shape.empty() ? Shape{0} : tensor.shape;
      empty[0] = 0;
      regions.push_back(Region::whole(empty));
    }
    Node parts{.kind = Node::Kind::list};
    for (const Region& region : regions) {
      parts.items.push_back(Node::tensor(result.tensors.size()));
      result.tensors.push_back(local_part(tensor, region));
    }
    replacements.push_back(regions.size() == 1 ? parts.items[0] : parts);
  }
  for_each_leaf(result.tree, [&](const std::string& /*path*/, Node& leaf) {
    if (leaf.is_tensor()) leaf = replacements[leaf.integer];
  });
  return result;
}

}  // namespace

Effect perform(Model& model, const op::Gather& gather) {
  std::vector<int> receivers = model.topology().members;
  op::Gather call = gather;
  if (gather.to) {
    // The subject gets the receivers in order, and each of them once.
    std::set<int> ranks;
    for (const Rank& rank : *gather.to) ranks.insert(model.topology().member(rank));
    receivers.assign(ranks.begin(), ranks.end());
    call.to.emplace();
    for (const int rank : ranks) call.to->push_back({rank});
  }

  Refusals refusals;
  const Assemblies assemblies = assemble_all(model, gather.from, refusals);
  model.require_new(gather.into);
  for (const int rank : receivers) {
    if (gather.cpu_offload &&
        std::ranges::any_of(model.readable(rank, gather.from).tensors, &Tensor::is_meta)) {
      refusals.add(unsupported, "a meta tensor has no data to offload");
    }
  }
  Effect effect = model.no_effect(gather.into.value);
  call_on_members(model, effect, call, refusals);
  if (refusals) return effect;

  for (const int rank : model.topology().members) model.create(rank, gather.into.value, {});
  for (const int rank : receivers) {
    const State& source = model.readable(rank, gather.from);
    model.create(rank, gather.into.value, gathered(source, rank, assemblies, gather.cpu_offload),
                 &source);
    effect.ranks[rank].gets_result = true;
  }
  return effect;
}

Effect perform(Model& model, const op::Local& local) {
  const std::vector<int> holders = model.holders(local.from);
  model.require_new(local.into);
  Effect effect = model.no_effect(local.into.value);
  for (const int rank : holders) {
    const State& source = model.readable(rank, local.from);
    model.create(rank, local.into.value, local_parts(source), &source);
    effect.ranks[rank].calls.push_back({local});
    effect.ranks[rank].gets_result = true;
  }
  return effect;
}

Effect perform(Model& model, const op::Consolidate& consolidate) {
  const int root = model.topology().member(consolidate.to);
  Refusals refusals;
  State merged = merge_states(model, consolidate.from, std::nullopt, refusals);
  model.require_new(consolidate.into);
  Effect effect = model.no_effect(consolidate.into.value);
  call_on_members(model, effect,
                  call::Consolidate{consolidate.from.value, consolidate.into.value, root},
                  refusals);
  if (refusals) return effect;

  for (const int rank : model.topology().members) model.create(rank, consolidate.into.value, {});
  model.create(root, consolidate.into.value, std::move(merged));
  effect.ranks[root].gets_result = true;
  return effect;
}

}  // namespace harness
