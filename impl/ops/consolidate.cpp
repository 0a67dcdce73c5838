#include <optional>

#include "ops/exchange_builder.h"
#include "ops/replica_check.h"
#include "shardproof/transfer.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

State consolidate(const State& state, int to, const Group& group) {
  Party party(group.transport(), {"consolidate", "consolidate to " + std::to_string(to)});
  const auto timeout = party.transport().timeout;
  Inventory own;
  int receiver = 0;
  const std::vector<std::string> manifests = party.share([&] {
    receiver = party.member_of(to);
    own = Inventory(state);
    own.prepare_all(timeout);
    return encode(own.manifest());
  });
  Findings findings;
  const Union merged = take_census(party, manifests, own.views(), std::nullopt, findings);

  const bool receiving = party.me() == receiver;
  Inventory result;
  std::optional<Exchange> exchange;
  party.agree([&] {
    findings.raise();
    if (receiving) {
      Manifest manifest{merged.tree};
      for (const Spread& spread : merged.spreads) {
        manifest.tensors.push_back(TensorSpec::plain(spread.dtype(), spread.shape()));
      }
      result = Inventory(std::move(manifest));
      result.prepare(merged.distinct, timeout);
    }
    Assembly assembly(party, own.views(), merged);
    for (int id : merged.distinct) {
      const Spread& spread = merged.spreads[id];
      assembly.add(spread, whole(spread.shape()), {&receiver, 1},
                   receiving ? result.views()[id].data() : nullptr);
    }
    exchange.emplace(assembly.finish());
  });
  party.agree([&] { exchange->run(); }, ErrorKind::io);
  return receiving ? result.build() : State(Dict());
}

}  // namespace shardproof
