// Implements gather: replaces each sharded tensor by the whole one.
#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ops/exchange_builder.h"
#include "ops/state_union.h"
#include "shardproof/transfer.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

namespace {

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
    all_.emplace(collective_, Leaves::sharded, [&] { return &describe(state); });
    std::optional<Exchange> exchange;
    collective_.agree([&] {
      all_->find_tilings();
      for (const GlobalTensor& global : merged().global_tensors) check_present(global);
      all_->errors.throw_if_any();
      if (receiving_) allocate();
      exchange.emplace(route());
    });
    collective_.agree([&] { exchange->run(); }, ErrorKind::io);
    return receiving_ ? build() : State(Dict());
  }

 private:
  const MergedState& merged() const { return all_->merged; }

  const Manifest& describe(const State& state) {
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
    return own_.manifest();
  }

  void check_present(const GlobalTensor& global) {
    const MemberList& members = *global.members;
    if (std::ssize(members) == collective_.size()) return;
    all_->errors.add(ErrorKind::missing_key, [&] {
      int absent = 0;
      while (absent < std::ssize(members) && members[absent].member == absent) {
        ++absent;
      }
      return merged().quoted_path(global) + " is a sharded tensor on rank " +
             std::to_string(collective_.ranks()[members[0].member]) + ", but not on rank " +
             std::to_string(collective_.ranks()[absent]);
    });
  }

  // Allocates the result: a tensor for each global tensor, and then one for each plain tensor that
  // is offloaded to the CPU.
  void allocate() {
    Manifest wanted;
    for (int id = 0; id < std::ssize(merged().global_tensors); ++id) {
      const GlobalTensor& global = merged().global_tensors[id];
      const DeviceId device = options_.cpu_offload ? DeviceId() : all_->own.spec(id).device;
      if (const auto member = global.meta_member; member && !device.is_meta()) {
        refuse_meta(merged().quoted_path(global), *member);
      }
      if (id > 0 && global.form == merged().global_tensors[id - 1].form &&
          device == wanted.tensors[id - 1].device) {
        wanted.tensors.push_back_like(id - 1);
      } else {
        wanted.tensors.push_back(TensorSpec::plain(global.dtype(), global.shape(), device));
      }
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
    ExchangeBuilder builder(collective_, all_->own, own_.views(),
                            [&](const HeldBox& held, int to) -> const Holder& {
                              const Holder* holder = held.on_member(to);
                              if (!holder) holder = held.in_replica((*global->members)[to].replica);
                              return holder ? *holder : held.holders()[0];
                            });
    for (int id = 0; id < std::ssize(merged().global_tensors); ++id) {
      global = &merged().global_tensors[id];
      if (global->meta_member) continue;
      const View target = receiving_ ? result_.views().at(id) : View();
      builder.add(id, all_->tiling_of(id), whole(global->shape()), receivers_,
                  receiving_ ? &target : nullptr);
    }
    for (const auto& [from, to] : offloaded_) {
      builder.add_local_copy(result_.views().at(to), own_.views().at(from));
    }
    return builder.finish();
  }

  State build() const {
    auto next = all_->own.in_order.begin();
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
  std::optional<StateUnion> all_;  // All ranks' sharded tensors.
  UnpackedState result_;
  std::map<int, int> offloaded_;  // From ids in `own_` to those in `result_`.
};

}  // namespace

State gather(const State& state, const Group& group, const GatherOptions& options) {
  return Gather(group, options).run(state);
}

}  // namespace shardproof
