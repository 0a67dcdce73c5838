#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "ops/exchange_builder.h"
#include "shardproof/transfer.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

namespace {

// The tree without what is not sharded, and with dicts for lists, so that positions stay.
std::optional<Outline> sharded_part(const Outline& node, const TensorSpecs& tensors) {
  if (const auto* ref = node.get_if<TensorRef>(); ref && tensors[ref->id].sharded) {
    return std::optional<Outline>(std::in_place, *ref);
  }
  Outline::Dict kept;
  kept.reserve(child_count(node));
  for_each_child(node, [&](const Key& key, const Outline& child) {
    if (auto part = sharded_part(child, tensors)) kept.emplace_back(key, std::move(*part));
  });
  if (kept.empty()) return std::nullopt;
  return std::optional<Outline>(std::in_place, std::move(kept));
}

// Appends the id that `merged` has for each tensor of `own`, a part of it.
void append_merged_ids(const Outline& own, const Outline& merged, std::vector<int>& ids) {
  if (own.get_if<TensorRef>()) return ids.push_back(merged.as<TensorRef>().id);
  const auto& dict = merged.as<Outline::Dict>();
  KeyFinder finder(dict);
  size_t guess = 0;
  for (const auto& [key, child] : own.as<Outline::Dict>()) {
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
      : party_(group.transport(), {"gather", signature_of(options, group)}), options_(options) {}

  State run(const State& state) {
    const std::vector<std::string> manifests = party_.share([&] { return describe(state); });
    std::optional<Exchange> exchange;
    party_.agree([&] {
      Findings findings;
      merged_ = merge(manifests, party_.ranks(), std::nullopt, findings);
      for (const Spread& spread : merged_.spreads) check_present(spread, findings);
      findings.raise();
      if (receiving_) allocate();
      exchange.emplace(route());
    });
    party_.agree([&] { exchange->run(); }, ErrorKind::io);
    return receiving_ ? build() : State(Dict());
  }

 private:
  std::string describe(const State& state) {
    if (options_.to) {
      std::set<int> members;
      for (int rank : *options_.to) members.insert(party_.member_of(rank));
      receivers_.assign(members.begin(), members.end());
    } else {
      receivers_.resize(party_.size());
      std::iota(receivers_.begin(), receivers_.end(), 0);
    }
    receiving_ = std::ranges::binary_search(receivers_, party_.me());
    own_ = Inventory(state);
    own_.prepare_all(party_.transport().timeout);

    const Manifest& manifest = own_.manifest();
    offered_ = {sharded_part(manifest.tree, manifest.tensors).value_or(Outline::Dict()),
                manifest.tensors};
    return encode(offered_);
  }

  void check_present(const Spread& spread, Findings& findings) const {
    if (std::ssize(spread.holdings) == party_.size()) return;
    findings.add(ErrorKind::missing_key, [&] {
      int absent = 0;
      while (absent < std::ssize(spread.holdings) && spread.holdings[absent].member == absent) {
        ++absent;
      }
      return spread.path + " is a sharded tensor on rank " +
             std::to_string(party_.ranks()[spread.holdings[0].member]) + ", but not on rank " +
             std::to_string(party_.ranks()[absent]);
    });
  }

  // The new tensors: one for each spread, then one for each plain tensor that is offloaded.
  void allocate() {
    Manifest wanted;
    for (const Spread& spread : merged_.spreads) {
      const DeviceId device =
          options_.cpu_offload ? DeviceId() : spread.holdings[party_.me()].spec->device;
      if (const auto member = spread.meta_member(); member && !device.is_meta()) {
        refuse_meta(spread.path, *member);
      }
      wanted.tensors.push_back(TensorSpec::plain(spread.dtype(), spread.shape(), device));
    }
    const Manifest& own = own_.manifest();
    for (int id = 0; options_.cpu_offload && id < std::ssize(own.tensors); ++id) {
      const TensorSpec& spec = own.tensors[id];
      if (spec.sharded || spec.device.is_host()) continue;
      if (spec.device.is_meta()) refuse_meta(quoted_path_of(own.tree, id), party_.me());
      offloaded_.emplace(id, static_cast<int>(wanted.tensors.size()));
      wanted.tensors.push_back(TensorSpec::plain(spec.dtype, spec.shape));
    }
    result_ = Inventory(std::move(wanted));
    result_.prepare_all(party_.transport().timeout);
  }

  [[noreturn]] void refuse_meta(const std::string& path, int member) const {
    throw Error(ErrorKind::unsupported, path + " is a meta tensor on rank " +
                                            std::to_string(party_.ranks()[member]) +
                                            ", and has no data");
  }

  Exchange route() const {
    const Spread* spread = nullptr;
    Assembly assembly(party_, own_.views(), [&](const HeldBox& held, int to) -> const Holder& {
      const Holder* holder = held.on_member(to);
      if (!holder) holder = held.in_replica(spread->holdings[to].spec->role.replica);
      return holder ? *holder : held.holders()[0];
    });
    for (size_t id = 0; id < merged_.spreads.size(); ++id) {
      spread = &merged_.spreads[id];
      if (spread->meta_member()) continue;
      assembly.add(*spread, whole(spread->shape()), receivers_,
                   receiving_ ? result_.views()[id].data() : nullptr);
    }
    for (const auto& [from, to] : offloaded_) {
      assembly.add_local_copy(result_.views()[to][0], own_.views()[from][0]);
    }
    return assembly.finish();
  }

  State build() const {
    std::vector<int> ids;
    append_merged_ids(offered_.tree, merged_.tree, ids);
    auto next = ids.begin();
    return convert<State>(own_.manifest().tree, [&](TensorRef ref) {
      if (own_.manifest().tensors[ref.id].sharded) return result_.leaf(*next++);
      const auto copy = offloaded_.find(ref.id);
      return copy == offloaded_.end() ? own_.leaf(ref.id) : result_.leaf(copy->second);
    });
  }

  Party party_;
  const GatherOptions& options_;
  std::vector<int> receivers_;  // Members, in rising order.
  bool receiving_ = false;
  Inventory own_;
  Manifest offered_;  // Its sharded tensors alone,
  Union merged_;      // and the union of those.
  Inventory result_;
  std::map<int, int> offloaded_;  // From ids in `own_` to those in `result_`.
};

}  // namespace

State gather(const State& state, const Group& group, const GatherOptions& options) {
  return Gather(group, options).run(state);
}

}  // namespace shardproof
