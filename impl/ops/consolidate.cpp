// Implements consolidate: merges all ranks' states, and copies the result to one rank.
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "ops/exchange_builder.h"
#include "plan/replica_check.h"
#include "plan/values.h"
#include "shardproof/transfer.h"
#include "tensor/host_reader.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

State consolidate(const State& state, int to, const Group& group) {
  Collective collective(group.transport(), {"consolidate", "consolidate to " + std::to_string(to)});
  const auto timeout = collective.transport().timeout;
  const int me = collective.me();
  UnpackedState source;
  int receiver = 0;
  const std::string outline = collective.all_reduce(
      [&] {
        receiver = collective.member_of(to);
        source = UnpackedState(state);
        source.prepare_all(timeout);
        return outline_of(source.manifest(), me);
      },
      combine_outlines);

  ErrorCollector errors;
  MergedState merged;
  OwnLeaves own;
  const Rounds::Messages boxes = collective.all_gather([&] {
    merged = merge(outline, collective.ranks(), errors);
    own = OwnLeaves(merged, source.manifest(), me);
    refuse_meta_tensors(merged, errors);
    return encode_boxes(own, irregular_tensors(merged));
  });

  Tilings tilings;
  const Rounds::Messages checksums = collective.all_to_all([&] {
    tilings.add(merged, irregular_tensors(merged), boxes, errors);
    errors.throw_if_at_or_before(ErrorKind::replica_mismatch);
    std::vector<OwnPiece> pieces;
    for (int id = 0; id < std::ssize(merged.global_tensors); ++id) {
      if (!may_have_replicas(merged.global_tensors[id])) continue;
      add_replicated_pieces(id, tilings.of(merged, id), me, pieces);
    }
    HostReader reader;
    return checksums_for_owners(own, pieces, collective.size(), [&](const Region& region) {
      return reader.checksum(view_of(source.views(), region));
    });
  });

  std::optional<Values> values;
  std::string chosen = collective.reduce_to(
      receiver,
      [&] { return values.emplace(merged, own, source.manifest(), std::nullopt).offer({}); },
      [&](std::string_view a, std::string_view b) { return values->combine(a, b); });

  const bool receiving = me == receiver;
  UnpackedState result;
  std::optional<Exchange> exchange;
  collective.agree([&] {
    compare_checksums(merged, tilings, me, checksums, errors);
    errors.throw_if_any();
    if (receiving) {
      Manifest manifest{std::move(merged.tree)};
      values->accept(std::move(chosen));
      values->fill(manifest.tree);
      for (const GlobalTensor& global : merged.global_tensors) {
        manifest.tensors.push_back(TensorSpec::plain(global.dtype(), global.shape()));
      }
      result = UnpackedState(std::move(manifest));
      result.prepare(merged.distinct, timeout);
    }
    ExchangeBuilder builder(collective, own, source.views(), ExchangeBuilder::preferring({}));
    for (int id : merged.distinct) {
      builder.add(id, tilings.of(merged, id), whole(merged.global_tensors[id].shape()),
                  {&receiver, 1}, receiving ? result.views()[id].data() : nullptr);
    }
    exchange.emplace(builder.finish());
  });
  collective.agree([&] { exchange->run(); }, ErrorKind::io);
  return receiving ? result.build() : State(Dict());
}

}  // namespace shardproof
