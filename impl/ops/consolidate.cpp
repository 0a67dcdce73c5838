// Implements consolidate: merges all ranks' states, and copies the result to one rank.
#include <optional>
#include <string>

#include "ops/exchange_builder.h"
#include "ops/state_union.h"
#include "shardproof/transfer.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

State consolidate(const State& state, int to, const Group& group) {
  Collective collective(group.transport(), {"consolidate", "consolidate to " + std::to_string(to)});
  const auto timeout = collective.transport().timeout;
  UnpackedState source;
  int receiver = 0;
  StateUnion all(collective, Leaves::all, [&] {
    receiver = collective.member_of(to);
    source = UnpackedState(state);
    source.prepare_all(timeout);
    return &source.manifest();
  });
  all.compare_replicas(source.views(), std::nullopt, receiver);

  const bool receiving = collective.me() == receiver;
  UnpackedState result;
  std::optional<Exchange> exchange;
  collective.agree([&] {
    all.errors.throw_if_any();
    if (receiving) {
      result = UnpackedState(all.take_whole());
      result.prepare(all.merged.distinct, timeout);
    }
    ExchangeBuilder builder(collective, all.own, source.views(), ExchangeBuilder::preferring({}));
    for (int id : all.merged.distinct) {
      const View target = receiving ? result.views().at(id) : View();
      builder.add(id, all.tiling_of(id), whole(all.merged.global_tensors[id].shape()),
                  {&receiver, 1}, receiving ? &target : nullptr);
    }
    exchange.emplace(builder.finish());
  });
  collective.agree([&] { exchange->run(); }, ErrorKind::io);
  return receiving ? result.build() : State(Dict());
}

}  // namespace shardproof
