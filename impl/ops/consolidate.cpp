// Implements consolidate: merges all ranks' states, and copies the result to one rank.
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "ops/exchange_builder.h"
#include "ops/replica_check.h"
#include "shardproof/transfer.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

State consolidate(const State& state, int to, const Group& group) {
  Collective collective(group.transport(), {"consolidate", "consolidate to " + std::to_string(to)});
  const auto timeout = collective.transport().timeout;
  UnpackedState own;
  int receiver = 0;
  const std::vector<std::string> manifests = collective.all_gather([&] {
    receiver = collective.member_of(to);
    own = UnpackedState(state);
    own.prepare_all(timeout);
    return encode(own.manifest());
  });
  ErrorCollector errors;
  const MergedState merged =
      merge_and_compare_replicas(collective, manifests, own.views(), std::nullopt, errors);

  const bool receiving = collective.me() == receiver;
  UnpackedState result;
  std::optional<Exchange> exchange;
  collective.agree([&] {
    errors.throw_if_any();
    if (receiving) {
      Manifest manifest{merged.tree};
      for (const GlobalTensor& global : merged.global_tensors) {
        manifest.tensors.push_back(TensorSpec::plain(global.dtype(), global.shape()));
      }
      result = UnpackedState(std::move(manifest));
      result.prepare(merged.distinct, timeout);
    }
    ExchangeBuilder builder(collective, own.views(), merged);
    for (int id : merged.distinct) {
      const GlobalTensor& global = merged.global_tensors[id];
      builder.add(global, whole(global.shape()), {&receiver, 1},
                  receiving ? result.views()[id].data() : nullptr);
    }
    exchange.emplace(builder.finish());
  });
  collective.agree([&] { exchange->run(); }, ErrorKind::io);
  return receiving ? result.build() : State(Dict());
}

}  // namespace shardproof
