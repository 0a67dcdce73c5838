#include "ops/exchange_builder.h"

namespace shardproof::detail {

ExchangeBuilder::ExchangeBuilder(const Collective& collective, const Views& own,
                                 ChooseHolder choose)
    : collective_(collective), own_(own), choose_(std::move(choose)), phases_(1) {}

ExchangeBuilder::ExchangeBuilder(const Collective& collective, const Views& own,
                                 const MergedState& merged)
    : ExchangeBuilder(collective, own,
                      [&merged](const HeldBox& held, int receiver) -> const Holder& {
                        return merged.source_for(held, receiver);
                      }) {}

void ExchangeBuilder::add(const GlobalTensor& global, const Box& wanted,
                          std::span<const int> receivers, const View* target) {
  const int me = collective_.me();
  if (phases_.size() < global.terms().size()) phases_.resize(global.terms().size());
  for (size_t term = 0; term < global.terms().size(); ++term) {
    Traffic& traffic = phases_[term];
    for (const HeldBox& held : global.terms()[term]) {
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
        if (source.member == me)
          traffic.sends[receiver].push_back(view_of(own_, global.region(source, part)));
      }
    }
  }
}

void ExchangeBuilder::add_local_copy(View target, View source) {
  phases_[0].receives[collective_.me()].push_back(std::move(target));
  phases_[0].sends[collective_.me()].push_back(std::move(source));
}

}  // namespace shardproof::detail
