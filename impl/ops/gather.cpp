// Implements gather: replaces each sharded tensor by the whole one.
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "ops/exchange_builder.h"
#include "shardproof/transfer.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

namespace {

// Returns the tree with only its sharded tensors, or nothing if it has none. Lists become dicts
// keyed by position, so that the remaining items keep their paths.
std::optional<TreeSpec> sharded_part(const TreeSpec& node, const TensorSpecs& tensors) {
  if (const auto* ref = node.get_if<TensorRef>(); ref && tensors[ref->id].sharded) {
    return std::optional<TreeSpec>(std::in_place, *ref);
  }
  TreeSpec::Dict kept;
  kept.reserve(child_count(node));
  for_each_child(node, [&](const Key& key, const TreeSpec& child) {
    if (auto part = sharded_part(child, tensors)) kept.emplace_back(key, std::move(*part));
  });
  if (kept.empty()) return std::nullopt;
  return std::optional<TreeSpec>(std::in_place, std::move(kept));
}

// Appends, for each tensor leaf of `own` in order, the id at the same path in `merged`.
void append_merged_ids(const TreeSpec& own, const TreeSpec& merged, std::vector<int>& ids) {
  if (own.get_if<TensorRef>()) return ids.push_back(merged.as<TensorRef>().id);
  const auto& dict = merged.as<TreeSpec::Dict>();
  KeyFinder finder(dict);
  size_t guess = 0;
  for (const auto& [key, child] : own.as<TreeSpec::Dict>()) {
    const size_t position = finder.find(key, guess).value();
    append_merged_ids(child, dict[position].second, ids);
    guess = position + 1;
  }
}

std::string signature_of(const GatherOptions& options, const Group& group) {
  if (!options.to) return "gather";
  const std::set<int> ranks(options.to->begin(), options.to->end());
  if (ranks == std::set<int>(group.ranks().begin(), group.ranks().end())) return "gather";
  return "gather to " + to_text(Shape(ranks.begin(), ranks.end()));
}

class Gather {
 public:
  Gather(const Group& group, const GatherOptions& options)
      : collective_(group.transport(), {"gather", signature_of(options, group)}),
        options_(options) {}

  State run(const State& state) {
    const std::string outline =
        collective_.all_reduce([&] { return describe(state); }, combine_outlines);
    ErrorCollector errors;
    const Rounds::Messages boxes = collective_.all_gather([&] {
      merged_ = merge(outline, collective_.ranks(), errors);
      leaves_ = OwnLeaves(merged_, sharded_, collective_.me());
      return encode_boxes(leaves_, irregular_tensors(merged_));
    });
    std::optional<Exchange> exchange;
    collective_.agree([&] {
      tilings_.add(merged_, irregular_tensors(merged_), boxes, errors);
      for (const GlobalTensor& global : merged_.global_tensors) check_present(global, errors);
      errors.throw_if_any();
      if (receiving_) allocate();
      exchange.emplace(route());
    });
    collective_.agree([&] { exchange->run(); }, ErrorKind::io);
    return receiving_ ? build() : State(Dict());
  }

 private:
  std::string describe(const State& state) {
    if (options_.to) {
      std::set<int> members;
      for (int rank : *options_.to) members.insert(collective_.member_of(rank));
      receivers_.assign(members.begin(), members.end());
    } else {
      receivers_.resize(collective_.size());
      std::iota(receivers_.begin(), receivers_.end(), 0);
    }
    receiving_ = std::ranges::binary_search(receivers_, collective_.me());
    own_ = UnpackedState(state);
    own_.prepare_all(collective_.transport().timeout);

    const Manifest& manifest = own_.manifest();
    sharded_ = {sharded_part(manifest.tree, manifest.tensors).value_or(TreeSpec::Dict()),
                manifest.tensors};
    return outline_of(sharded_, collective_.me());
  }

  void check_present(const GlobalTensor& global, ErrorCollector& errors) const {
    const MemberList& members = *global.members;
    if (std::ssize(members) == collective_.size()) return;
    errors.add(ErrorKind::missing_key, [&] {
      int absent = 0;
      while (absent < std::ssize(members) && members[absent].member == absent) {
        ++absent;
      }
      return merged_.quoted_path(global) + " is a sharded tensor on rank " +
             std::to_string(collective_.ranks()[members[0].member]) + ", but not on rank " +
             std::to_string(collective_.ranks()[absent]);
    });
  }

  // Allocates the result: a tensor for each global tensor, and then one for each plain tensor that
  // is offloaded to the CPU.
  void allocate() {
    Manifest wanted;
    for (int id = 0; id < std::ssize(merged_.global_tensors); ++id) {
      const GlobalTensor& global = merged_.global_tensors[id];
      const DeviceId device = options_.cpu_offload ? DeviceId() : leaves_.spec(id).device;
      if (const auto member = global.meta_member; member && !device.is_meta()) {
        refuse_meta(merged_.quoted_path(global), *member);
      }
      wanted.tensors.push_back(TensorSpec::plain(global.dtype(), global.shape(), device));
    }
    const Manifest& own = own_.manifest();
    for (int id = 0; options_.cpu_offload && id < std::ssize(own.tensors); ++id) {
      const TensorSpec& spec = own.tensors[id];
      if (spec.sharded || spec.device.is_host()) continue;
      if (spec.device.is_meta()) refuse_meta(quoted_path_of(own.tree, id), collective_.me());
      offloaded_.emplace(id, static_cast<int>(wanted.tensors.size()));
      wanted.tensors.push_back(TensorSpec::plain(spec.dtype, spec.shape));
    }
    result_ = UnpackedState(std::move(wanted));
    result_.prepare_all(collective_.transport().timeout);
  }

  [[noreturn]] void refuse_meta(const std::string& path, int member) const {
    throw Error(ErrorKind::unsupported, path + " is a meta tensor on rank " +
                                            std::to_string(collective_.ranks()[member]) +
                                            ", and has no data");
  }

  // A rank takes each box from itself if it can, then from its own replica, then from the first
  // holder.
  Exchange route() {
    const GlobalTensor* global = nullptr;
    ExchangeBuilder builder(collective_, leaves_, own_.views(),
                            [&](const HeldBox& held, int to) -> const Holder& {
                              const Holder* holder = held.on_member(to);
                              if (!holder) holder = held.in_replica((*global->members)[to].replica);
                              return holder ? *holder : held.holders()[0];
                            });
    for (int id = 0; id < std::ssize(merged_.global_tensors); ++id) {
      global = &merged_.global_tensors[id];
      if (global->meta_member) continue;
      builder.add(id, tilings_.of(merged_, id), whole(global->shape()), receivers_,
                  receiving_ ? result_.views()[id].data() : nullptr);
    }
    for (const auto& [from, to] : offloaded_) {
      builder.add_local_copy(result_.views()[to][0], own_.views()[from][0]);
    }
    return builder.finish();
  }

  State build() const {
    std::vector<int> ids;
    append_merged_ids(sharded_.tree, merged_.tree, ids);
    auto next = ids.begin();
    return map_tensors<State>(own_.manifest().tree, [&](TensorRef ref) {
      if (own_.manifest().tensors[ref.id].sharded) return result_.leaf(*next++);
      const auto copy = offloaded_.find(ref.id);
      return copy == offloaded_.end() ? own_.leaf(ref.id) : result_.leaf(copy->second);
    });
  }

  Collective collective_;
  const GatherOptions& options_;
  std::vector<int> receivers_;  // Members, in rising order.
  bool receiving_ = false;
  UnpackedState own_;
  Manifest sharded_;    // This rank's sharded tensors alone.
  MergedState merged_;  // All ranks' sharded tensors.
  OwnLeaves leaves_;
  Tilings tilings_;
  UnpackedState result_;
  std::map<int, int> offloaded_;  // From ids in `own_` to those in `result_`.
};

}  // namespace

State gather(const State& state, const Group& group, const GatherOptions& options) {
  return Gather(group, options).run(state);
}

}  // namespace shardproof
