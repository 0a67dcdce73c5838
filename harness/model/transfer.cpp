// The operations that carry one rank's state to others.
#include <fmt/format.h>

#include <algorithm>

#include "model/match.h"
#include "model/operations.h"
#include "values/text.h"

namespace harness {
namespace {

using enum ErrorKind;

// A GPU that the map leaves alone is the sender's, and stands for the receiver's own.
std::string mapped(const std::string& device, const DeviceMap& map, Location where) {
  const auto names_a_gpu = [](const auto& entry) { return entry.first.starts_with("cuda:"); };
  if (device == "cuda" && std::ranges::any_of(map, names_a_gpu)) {
    throw ScenarioError(where, "map_location names a GPU by number, and the sender's is not known",
                        R"(map "cuda", or give the tensors device = "cuda:N")");
  }
  for (const std::string& from : {device, device.substr(0, device.find(':')), std::string("*")}) {
    const auto entry = std::ranges::find(map, from, &DeviceMap::value_type::first);
    if (entry != map.end()) return entry->second;
  }
  return device.substr(0, device.find(':'));
}

struct Receipt {
  int rank = 0;
  bool in_place = false;
  State state;
};

// What `rank` has under the name `into` once it has received `source`.
Receipt receive(const World& world, int rank, const State& source, const Name& into,
                const std::optional<Name>& like, const DeviceMap& map, Refusals& refusals) {
  Match match(source, {.device = world.device()}, refusals);
  if (const State* target = world.find(rank, into.value)) {
    if (like || !map.empty()) {
      throw ScenarioError(
          into.where,
          fmt::format("{} exists on rank {}, so it is filled in place", quote(into.value), rank),
          "like and map_location are for a receive into new memory: use a new name");
    }
    Receipt receipt{rank, true, match.fill(*target)};
    match.refuse_unexpected_keys();
    return receipt;
  }
  State state{.tree = source.tree, .tensors = source.tensors};
  if (like) {
    State model = world.structure(rank, *like);
    model.before.reset();
    state = match.shaped_like(model);
    state.before = std::make_shared<const State>(std::move(model));
    match.refuse_unexpected_keys();
  }
  for (Tensor& tensor : state.tensors) {
    tensor = as_result(std::move(tensor));
    tensor.device = mapped(tensor.device, map, into.where);
    if (tensor.is_meta()) {
      tensor.content = nullptr;
    } else if (!tensor.content) {
      refusals.add(unsupported, "a meta tensor has no data to put on " + tensor.device);
    }
  }
  return {rank, false, std::move(state)};
}

void commit(World& world, const Name& into, Receipt receipt) {
  if (receipt.in_place) {
    world.update(receipt.rank, into.value, std::move(receipt.state));
  } else {
    world.create(receipt.rank, into.value, std::move(receipt.state));
  }
}

}  // namespace

Effect perform(World& world, const op::Send& send) {
  Effect effect = world.no_effect(send.into.value);
  for (size_t pair = 0; pair < send.src.size(); ++pair) {
    const int src = world.topology().member(send.src[pair]);
    const int dst = world.topology().member(send.dst[pair]);
    if (src == dst || effect.ranks[dst].gets_result) {
      throw ScenarioError(
          send.dst[pair].where,
          fmt::format("rank {} {}", dst, src == dst ? "sends to itself" : "receives twice"),
          "each receiver has one sender, other than itself");
    }
    Refusals refusals;
    Receipt receipt = receive(world, dst, world.readable(src, send.from), send.into, send.like,
                              send.map_location, refusals);
    Call recv{.function = "recv",
              .into = send.into.value,
              .peer = src,
              .map_location = send.map_location};
    if (send.like) recv.like = send.like->value;
    effect.ranks[src].calls.push_back(
        {{.function = "send", .from = send.from.value, .peer = dst}, refusals.first()});
    effect.ranks[dst].calls.push_back({recv, refusals.first()});
    effect.ranks[dst].gets_result = true;
    if (!refusals) commit(world, send.into, std::move(receipt));
  }
  return effect;
}

Effect perform(World& world, const op::Broadcast& broadcast) {
  const int src = world.topology().member(broadcast.src);
  const State& source = world.readable(src, broadcast.from);
  Refusals refusals;
  if (std::ranges::any_of(source.tensors,
                          [](const Tensor& t) { return t.sharding.is_sharded(); })) {
    refusals.add(unsupported, "the source of a broadcast holds a sharded tensor");
  }
  // Shards are refused in any case, so only their shape and dtype count, as a meta tensor's do.
  State unsharded{.tree = source.tree, .tensors = source.tensors};
  for (Tensor& tensor : unsharded.tensors) {
    if (tensor.sharding.is_sharded()) tensor.device = "meta";
    tensor.sharding = Sharding::whole(tensor.shape);
    tensor.differs = false;
  }
  const bool keeps_own = world.find(src, broadcast.into.value) == nullptr;
  std::vector<Receipt> receipts;
  for (const int rank : world.topology().members) {
    if (rank == src && keeps_own) continue;
    receipts.push_back(
        receive(world, rank, unsharded, broadcast.into, {}, broadcast.map_location, refusals));
  }

  Effect effect = world.no_effect(broadcast.into.value);
  call_on_members(world, effect,
                  {.function = "broadcast",
                   .into = broadcast.into.value,
                   .peer = src,
                   .map_location = broadcast.map_location},
                  refusals);
  effect.ranks[src].calls[0].call.from = broadcast.from.value;
  for (const int rank : world.topology().members) effect.ranks[rank].gets_result = true;
  if (refusals) return effect;

  for (Receipt& receipt : receipts) commit(world, broadcast.into, std::move(receipt));
  if (keeps_own) {
    world.alias(src, broadcast.into.value, broadcast.from.value);
    effect.ranks[src].result_is = broadcast.from.value;
  }
  return effect;
}

}  // namespace harness
