#include "ops/exchange_builder.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace shardproof::detail {

ExchangeBuilder::ExchangeBuilder(const Collective& collective, const OwnLeaves& own,
                                 const Views& views, ChooseHolder choose)
    : collective_(collective), own_(own), views_(views), choose_(std::move(choose)), phases_(1) {}

ExchangeBuilder::ChooseHolder ExchangeBuilder::preferring(std::optional<int> preferred) {
  return [preferred](const HeldBox& held, int receiver) -> const Holder& {
    return held.preferring(preferred.value_or(receiver));
  };
}

std::vector<ExchangeBuilder::Move> ExchangeBuilder::plan_moves(int tensor, const Tiling& tiling,
                                                               const Box& wanted,
                                                               std::span<const int> receivers,
                                                               bool is_receiver) {
  const int me = collective_.me();
  std::vector<Move> moves;
  if (phases_.size() < tiling.size()) phases_.resize(tiling.size());
  for (size_t term = 0; term < tiling.size(); ++term) {
    Traffic& traffic = phases_[term];
    for (const HeldBox& held : tiling[term]) {
      const bool is_holder = held.on_member(me) != nullptr;
      if ((!is_receiver && !is_holder) || !overlap(held.box(), wanted)) continue;
      const Box part = intersection(held.box(), wanted);
      if (is_receiver) {
        moves.push_back({&traffic.receives[choose_(held, me).member], std::nullopt,
                         PartAppender(relative_to(part, wanted.offset))});
      }
      if (!is_holder) continue;
      for (int receiver : receivers) {
        const Holder& source = choose_(held, receiver);
        if (source.member != me) continue;
        const Region region = own_.region({tensor, source.shard, source.piece}, part);
        moves.push_back({&traffic.sends[receiver], region.shard, PartAppender(region.box)});
      }
    }
  }
  return moves;
}

void ExchangeBuilder::add(int tensor, const Tiling& tiling, const Box& wanted,
                          std::span<const int> receivers, const View* target) {
  const int own = own_.tensors[tensor];
  const int own_spec = own == OwnLeaves::kNone ? own : own_.specs.spec_id(own);
  const auto [entry, is_new] = latest_moves_.try_emplace(&tiling);
  Moves& moves = entry->second;
  if (is_new || moves.own_spec != own_spec || moves.wanted != wanted ||
      !std::ranges::equal(moves.receivers, receivers)) {
    moves = {own_spec, wanted, std::vector(receivers.begin(), receivers.end()),
             plan_moves(tensor, tiling, wanted, receivers, target != nullptr)};
  }
  if (target) targets_.push_back(*target);
  for (Move& move : moves.list) {
    if (move.own_shard) {
      move.part.append(views_.shards, views_.position(own, *move.own_shard), *move.list);
    } else {
      move.part.append(targets_, targets_.size() - 1, *move.list);
    }
  }
}

void ExchangeBuilder::add_local_copy(const View& target, const View& source) {
  phases_[0].receives[collective_.me()].push_back(target);
  phases_[0].sends[collective_.me()].push_back(source);
}

Exchange ExchangeBuilder::finish() {
  return {collective_.transport(),
          {std::make_move_iterator(phases_.begin()), std::make_move_iterator(phases_.end())}};
}

}  // namespace shardproof::detail
