// The model of send and broadcast, which carry one rank's state to other ranks.
#include <fmt/format.h>

#include <algorithm>

#include "model/match.h"
#include "model/operations.h"
#include "values/text.h"

namespace harness {
namespace {

using enum ErrorKind;

// Returns the device on which a tensor from the sender's `device` arrives. If the map does not
// mention the sender's GPU, the tensor goes to the receiver's own GPU, which is called "cuda".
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

struct ReceivedState {
  int rank = 0;
  bool in_place = false;
  State state;
};

// Works out what `rank` holds under the name `into` once it has received `source`. The model does
// not change until commit().
ReceivedState receive(const Model& model, int rank, const State& source, const Name& into,
                      const std::optional<Name>& like, const DeviceMap& map, Refusals& refusals) {
  Match match(source, {.device = model.device()}, refusals);
  if (const State* target = model.find(rank, into.value)) {
    if (like || !map.empty()) {
      throw ScenarioError(
          into.where,
          fmt::format("{} exists on rank {}, so it is filled in place", quote(into.value), rank),
          "like and map_location are for a receive into new memory: use a new name");
    }
    ReceivedState received{rank, true, match.fill(*target)};
    match.refuse_unexpected_keys();
    return received;
  }
  State state{.tree = source.tree, .tensors = source.tensors};
  if (like) {
    State pattern = model.structure(rank, *like);
    pattern.before.reset();
    state = match.shaped_like(pattern);
    state.before = std::make_shared<const State>(std::move(pattern));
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

void commit(Model& model, const Name& into, ReceivedState received) {
  if (received.in_place) {
    model.update(received.rank, into.value, std::move(received.state));
  } else {
    model.create(received.rank, into.value, std::move(received.state));
  }
}

}  // namespace

Effect perform(Model& model, const op::Send& send) {
  Effect effect = model.no_effect(send.into.value);
  for (size_t pair = 0; pair < send.src.size(); ++pair) {
    const int src = model.topology().member(send.src[pair]);
    const int dst = model.topology().member(send.dst[pair]);
    if (src == dst || effect.ranks[dst].gets_result) {
      throw ScenarioError(
          send.dst[pair].where,
          fmt::format("rank {} {}", dst, src == dst ? "sends to itself" : "receives twice"),
          "each receiver has one sender, other than itself");
    }
    Refusals refusals;
    ReceivedState received = receive(model, dst, model.readable(src, send.from), send.into,
                                     send.like, send.map_location, refusals);
    call::Recv recv{.into = send.into.value, .peer = src, .map_location = send.map_location};
    if (send.like) recv.like = send.like->value;
    effect.ranks[src].calls.push_back(
        {call::Send{.from = send.from.value, .peer = dst}, refusals.first()});
    effect.ranks[dst].calls.push_back({recv, refusals.first()});
    effect.ranks[dst].gets_result = true;
    if (!refusals) commit(model, send.into, std::move(received));
  }
  return effect;
}

Effect perform(Model& model, const op::Broadcast& broadcast) {
  const int src = model.topology().member(broadcast.src);
  const State& source = model.readable(src, broadcast.from);
  Refusals refusals;
  if (std::ranges::any_of(source.tensors,
                          [](const Tensor& t) { return t.sharding.is_sharded(); })) {
    refusals.add(unsupported, "the source of a broadcast holds a sharded tensor");
  }
  // Sharded tensors are refused above in any case. Only their shapes and dtypes can still cause an
  // error that takes precedence, so they are matched as meta tensors.
  State unsharded{.tree = source.tree, .tensors = source.tensors};
  for (Tensor& tensor : unsharded.tensors) {
    if (tensor.sharding.is_sharded()) tensor.device = "meta";
    tensor.sharding = Sharding::whole(tensor.shape);
    tensor.differs = false;
  }
  const bool keeps_own = model.find(src, broadcast.into.value) == nullptr;
  std::vector<ReceivedState> all_received;
  for (const int rank : model.topology().members) {
    if (rank == src && keeps_own) continue;
    all_received.push_back(
        receive(model, rank, unsharded, broadcast.into, {}, broadcast.map_location, refusals));
  }

  Effect effect = model.no_effect(broadcast.into.value);
  call_on_members(
      model, effect,
      call::Broadcast{
          .into = broadcast.into.value, .peer = src, .map_location = broadcast.map_location},
      refusals);
  std::get<call::Broadcast>(effect.ranks[src].calls[0].call).from = broadcast.from.value;
  for (const int rank : model.topology().members) effect.ranks[rank].gets_result = true;
  if (refusals) return effect;

  for (ReceivedState& received : all_received) commit(model, broadcast.into, std::move(received));
  if (keeps_own) {
    model.alias(src, broadcast.into.value, broadcast.from.value);
    effect.ranks[src].result_aliases = broadcast.from.value;
  }
  return effect;
}

}  // namespace harness
