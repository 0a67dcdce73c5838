// The model of send and broadcast, which carry one rank's state or live job to other ranks.
#include <fmt/format.h>

#include <algorithm>

#include "model/match.h"
#include "model/operations.h"
#include "model/training.h"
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

bool names_job(const Model& model, const Name& name) {
  return model.jobs().contains(name.value);
}

// Throws if `name` is a job under FSDP. Its ranks get and set their state together, which one rank
// in a transfer cannot do alone.
void require_no_fsdp_job(Model& model, const Name& name) {
  if (!names_job(model, name) || !model.job(name).declared->is_sharded()) return;
  throw ScenarioError(
      name.where, quote(name.value) + " is a job under FSDP, whose state no rank has alone",
      "get_state and gather make it whole, and a broadcast of a whole state can fill such a job");
}

// Returns what rank `src` sends.
State sent_by(Model& model, int src, const Name& from) {
  require_no_fsdp_job(model, from);
  return names_job(model, from) ? state_of_job(model, from, src) : model.readable(src, from);
}

// Throws unless a job can take all that it needs from `source`, which was sent as `from`.
void require_state_for_job(Model& model, const State& source, const Name& from, const Name& into,
                           bool asks_for_new_memory) {
  if (asks_for_new_memory) {
    throw ScenarioError(into.where, quote(into.value) + " is a job, so it is filled in place",
                        "like and map_location are for a receive into new memory: use a new name");
  }
  const bool is_zero_part = names_job(model, from) && model.topology().members.size() > 1 &&
                            model.job(from).declared->parallel == DeclaredJob::Parallel::zero;
  const auto lacks_data = [](const Tensor& each) {
    return each.sharding.is_sharded() || each.is_meta();
  };
  if (!is_zero_part && std::ranges::none_of(source.tensors, lacks_data)) return;
  throw ScenarioError(
      from.where,
      fmt::format("the sender has only a part of {}, and the job {} needs all of it",
                  quote(from.value), quote(into.value)),
      "send a job under ddp, or a state that consolidate has made whole");
}

Effect broadcast_into_job(Model& model, const op::Broadcast& broadcast, const State& source) {
  require_state_for_job(model, source, broadcast.from, broadcast.into,
                        !broadcast.map_location.empty());
  Job& job = model.job(broadcast.into);
  restore(job, source, quote(broadcast.from.value), broadcast.from.where);
  Effect effect = model.no_effect();
  call_on_members(model, effect,
                  call::Broadcast{.job = broadcast.into.value, .peer = broadcast.src.value}, {});
  expose_job_state(model, job, model.topology().members, false, effect);
  return effect;
}

Effect broadcast_into_state(Model& model, const op::Broadcast& broadcast, const State& source) {
  const int src = broadcast.src.value;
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
  for (const int rank : model.topology().members) effect.ranks[rank].gets_result = true;
  // The source's result would be the live job itself, which is no state.
  const bool keeps_nothing = keeps_own && names_job(model, broadcast.from);
  if (keeps_nothing) {
    std::get<call::Broadcast>(effect.ranks[src].calls[0].call).into.reset();
    effect.ranks[src].gets_result = false;
  }
  if (refusals) return effect;

  for (ReceivedState& received : all_received) commit(model, broadcast.into, std::move(received));
  if (keeps_own && !keeps_nothing) {
    model.alias(src, broadcast.into.value, broadcast.from.value);
    effect.ranks[src].result_aliases = broadcast.from.value;
  }
  return effect;
}

}  // namespace

Effect perform(Model& model, const op::Send& send) {
  const bool fills_job = names_job(model, send.into);
  require_no_fsdp_job(model, send.into);
  Effect effect = model.no_effect(send.into.value);
  std::vector<int> receivers;
  for (size_t pair = 0; pair < send.src.size(); ++pair) {
    const int src = model.topology().member(send.src[pair]);
    const int dst = model.topology().member(send.dst[pair]);
    if (src == dst || std::ranges::count(receivers, dst) > 0) {
      throw ScenarioError(
          send.dst[pair].where,
          fmt::format("rank {} {}", dst, src == dst ? "sends to itself" : "receives twice"),
          "each receiver has one sender, other than itself");
    }
    receivers.push_back(dst);
    const State source = sent_by(model, src, send.from);
    Refusals refusals;
    if (fills_job) {
      require_state_for_job(model, source, send.from, send.into,
                            send.like || !send.map_location.empty());
      restore_on_rank(model, send.into, dst, source, send.from);
    } else {
      ReceivedState received =
          receive(model, dst, source, send.into, send.like, send.map_location, refusals);
      effect.ranks[dst].gets_result = true;
      if (!refusals) commit(model, send.into, std::move(received));
    }
    call::Send sending{.peer = dst};
    (names_job(model, send.from) ? sending.job : sending.from) = send.from.value;
    call::Recv recv{.peer = src, .map_location = send.map_location};
    (fills_job ? recv.job : recv.into) = send.into.value;
    if (send.like) recv.like = send.like->value;
    effect.ranks[src].calls.push_back({sending, refusals.first()});
    effect.ranks[dst].calls.push_back({recv, refusals.first()});
  }
  if (fills_job) expose_job_state(model, model.job(send.into), receivers, false, effect);
  return effect;
}

Effect perform(Model& model, const op::Broadcast& broadcast) {
  const int src = model.topology().member(broadcast.src);
  const State source = sent_by(model, src, broadcast.from);
  Effect effect = names_job(model, broadcast.into) ? broadcast_into_job(model, broadcast, source)
                                                   : broadcast_into_state(model, broadcast, source);
  auto& sending = std::get<call::Broadcast>(effect.ranks[src].calls[0].call);
  (names_job(model, broadcast.from) ? sending.from_job : sending.from) = broadcast.from.value;
  return effect;
}

}  // namespace harness
