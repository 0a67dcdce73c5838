#include "ops/exchange_builder.h"

namespace shardproof::detail {

ExchangeBuilder::ExchangeBuilder(const Collective& collective, const OwnLeaves& own,
                                 const Views& views, ChooseHolder choose)
    : collective_(collective), own_(own), views_(views), choose_(std::move(choose)), phases_(1) {}

ExchangeBuilder::ChooseHolder ExchangeBuilder::preferring(std::optional<int> preferred) {
  return [preferred](const HeldBox& held, int receiver) -> const Holder& {
    return held.preferring(preferred.value_or(receiver));
  };
}

void ExchangeBuilder::add(int tensor, const Tiling& tiling, const Box& wanted,
                          std::span<const int> receivers, const View* target) {
  const int me = collective_.me();
  if (phases_.size() < tiling.size()) phases_.resize(tiling.size());
  for (size_t term = 0; term < tiling.size(); ++term) {
    Traffic& traffic = phases_[term];
    for (const HeldBox& held : tiling[term]) {
      const bool is_holder = held.on_member(me) != nullptr;
      if ((!target && !is_holder) || !overlap(held.box(), wanted)) continue;
      const Box part = intersection(held.box(), wanted);
      if (target) {
        traffic.receives[choose_(held, me).member].push_back(
            target->part(relative_to(part, wanted.offset)));
      }
      if (!is_holder) continue;
      for (int receiver : receivers) {
        const Holder& source = choose_(held, receiver);
        if (source.member != me) continue;
        const Region region = own_.region({tensor, source.shard, source.piece}, part);
        traffic.sends[receiver].push_back(view_of(views_, region));
      }
    }
  }
}

void ExchangeBuilder::add_local_copy(View target, View source) {
  phases_[0].receives[collective_.me()].push_back(std::move(target));
  phases_[0].sends[collective_.me()].push_back(std::move(source));
}

}  // namespace shardproof::detail
