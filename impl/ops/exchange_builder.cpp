#include "ops/exchange_builder.h"

namespace shardproof::detail {

Assembly::Assembly(const Party& party, const Views& own, Choice choice)
    : party_(party), own_(own), choice_(std::move(choice)), phases_(1) {}

Assembly::Assembly(const Party& party, const Views& own, const Union& merged)
    : Assembly(party, own, [&merged](const HeldBox& held, int receiver) -> const Holder& {
        return merged.source_for(held, receiver);
      }) {}

void Assembly::add(const Spread& spread, const Box& wanted, std::span<const int> receivers,
                   const View* target) {
  const int me = party_.me();
  if (phases_.size() < spread.terms().size()) phases_.resize(spread.terms().size());
  for (size_t term = 0; term < spread.terms().size(); ++term) {
    Traffic& traffic = phases_[term];
    for (const HeldBox& held : spread.terms()[term]) {
      const bool holding = held.on_member(me) != nullptr;
      if ((!target && !holding) || !overlap(held.box(), wanted)) continue;
      const Box part = intersection(held.box(), wanted);
      if (target) {
        traffic.receives[choice_(held, me).member].push_back(
            target->part(relative_to(part, wanted.offset)));
      }
      if (!holding) continue;
      for (int receiver : receivers) {
        const Holder& source = choice_(held, receiver);
        if (source.member == me)
          traffic.sends[receiver].push_back(view_of(own_, spread.region(source, part)));
      }
    }
  }
}

void Assembly::add_local_copy(View target, View source) {
  phases_[0].receives[party_.me()].push_back(std::move(target));
  phases_[0].sends[party_.me()].push_back(std::move(source));
}

}  // namespace shardproof::detail
