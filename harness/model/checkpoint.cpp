// Saving and loading. A checkpoint is the state that was saved; the model knows no file format.
#include <algorithm>

#include "model/match.h"
#include "model/operations.h"
#include "model/unite.h"
#include "values/text.h"

namespace harness {
namespace {

using enum Refusal::Kind;

bool holds_shards(const State& state, const Node& node) {
  if (node.is_tensor()) return state.tensor(node).assembled;
  return std::ranges::any_of(node.items, [&](const Node& n) { return holds_shards(state, n); });
}

// Whether DCP gives each of its items a key, rather than one key to the whole.
bool is_entered(const State& state, const Node& node) {
  if (!node.is_sequence()) return node.is_dict();
  const auto opens = [&](const Node& item) { return item.is_tensor() || is_entered(state, item); };
  return node.kind == Node::Kind::list ? std::ranges::any_of(node.items, opens)
                                       : holds_shards(state, node);
}

void refuse_colliding_keys(const State& state, const Node& container, const std::string& prefix,
                           std::set<std::string>& taken, Refusals& refusals) {
  for (size_t i = 0; i < container.items.size(); ++i) {
    const std::string key = prefix + key_text(container.key(i));
    if (is_entered(state, container.items[i])) {
      refuse_colliding_keys(state, container.items[i], key + ".", taken, refusals);
    } else if (!taken.insert(key).second) {
      refusals.add(unsupported, "two leaves have the flat key " + quote(key));
    }
  }
}

}  // namespace

Effect perform(World& world, const op::Save& save) {
  Call call{.function = "save", .from = save.from.value, .checkpoint = save.checkpoint.value};
  if (save.replicas_from) call.replicas_from = world.topology().member(*save.replicas_from);
  Refusals refusals;
  State united = unite(world, save.from, call.replicas_from, refusals);
  std::set<std::string> taken;
  refuse_colliding_keys(united, united.tree, "", taken, refusals);

  Effect effect = world.no_effect();
  call_on_members(world, effect, call, refusals);
  if (!refusals) world.checkpoints[save.checkpoint.value] = std::move(united);
  return effect;
}

Effect perform(World& world, const op::Load& load) {
  const std::vector<int>& members = world.topology().members;
  const std::string& into = load.into.value;
  Refusals refusals;
  std::vector<State> results;
  if (const auto saved = world.checkpoints.find(load.checkpoint.value);
      saved != world.checkpoints.end()) {
    Match match(saved->second, {load.strict, load.cast, world.device(), load.into.where}, refusals);
    bool all_claimed = false;
    for (const int rank : members) {
      const State* target = world.find(rank, into);
      results.push_back(target != nullptr ? match.fill(*target) : saved->second);
      if (target != nullptr) continue;
      for (Tensor& tensor : results.back().tensors) tensor.device = world.device();
      all_claimed = true;
    }
    if (!all_claimed) match.refuse_unexpected_keys();
  } else {
    std::vector<std::string> names;
    names.reserve(world.checkpoints.size());
    for (const auto& checkpoint : world.checkpoints) names.push_back(checkpoint.first);
    refusals.add(not_found,
                 "no step has saved " + quote(load.checkpoint.value) +
                     (names.empty() ? "" : "; " + suggest(load.checkpoint.value, names)));
  }

  Effect effect = world.no_effect(into);
  call_on_members(world, effect,
                  {.function = "load",
                   .into = into,
                   .checkpoint = load.checkpoint.value,
                   .strict = load.strict,
                   .cast = load.cast},
                  refusals);
  for (size_t i = 0; i < members.size(); ++i) {
    effect.ranks[members[i]].gets_result = true;
    if (refusals) continue;
    if (world.find(members[i], into) != nullptr) {
      world.update(members[i], into, std::move(results[i]), !load.strict);
    } else {
      world.create(members[i], into, std::move(results[i]));
    }
  }
  return effect;
}

}  // namespace harness
