// Implements send, recv, recv_into, broadcast and broadcast_into. They are one operation, in which
// a source rank gives its state to one other rank or to all.
//
// The source shares its manifest. Each receiver plans its copies and requests the regions that it
// needs. Once all ranks have agreed that nothing is wrong, the data moves (plan/delivery.h).
#include <chrono>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/error_collector.h"
#include "ops/local_copy.h"
#include "plan/delivery.h"
#include "shardproof/transfer.h"
#include "tensor/aten_conversions.h"
#include "tensor/host_reader.h"
#include "tensor/unpacked_state.h"
#include "transport/collective.h"
#include "transport/exchange.h"

namespace shardproof {

using namespace detail;

namespace {

// The arguments of one rank's call. A receiver sets either `destination` or `map_location`.
struct Arguments {
  int src;                       // The source's global rank.
  const State* state = nullptr;  // The state to send. Only the source reads it.
  bool unsharded_only = false;   // Whether to refuse sharded tensors, as a broadcast does.
  State* destination = nullptr;  // A template to fill in place.
  at::Device device = at::kCPU;  // Where that template's meta tensors are materialised.
  const MapLocation* map_location = nullptr;  // Receive into new memory, on these devices.
  const State* like = nullptr;  // With `map_location`: a template whose shards the result takes.
};

DeviceId mapped(DeviceId sender, const MapLocation& map) {
  for (const DeviceId key : {sender, DeviceId{sender.type}}) {
    for (const auto& [from, to] : map.devices) {
      if (to_id(from) == key) return to_id(to);
    }
  }
  return map.otherwise ? to_id(*map.otherwise) : DeviceId{sender.type};
}

class SendOrBroadcast {
 public:
  SendOrBroadcast(Collective collective, const Arguments& arguments)
      : collective_(std::move(collective)), arguments_(arguments) {}

  // Returns the new state, if one was asked for; on the source, its own.
  State run() {
    const std::vector<std::string> manifests = collective_.all_gather([&] { return describe(); });
    const std::string requests =
        collective_.reduce_to(src_, [&] { return request(manifests[src_]); }, combine_requests);
    if (collective_.size() > 2) {
      const Rounds::Messages routes = collective_.all_to_all([&] { return serve(requests); });
      collective_.agree([&] { prepare(decode_routes(routes[src_])); });
    } else {  // A single receiver has nothing to pass on, which saves a round.
      collective_.agree([&] {
        serve(requests);
        prepare({});
      });
    }
    collective_.agree([&] { move_data(); }, ErrorKind::io);
    if (arguments_.destination) target_.write_back(*arguments_.destination);
    if (!arguments_.map_location) return {};
    return is_source() ? sent_.build() : target_.build();
  }

 private:
  bool is_source() const { return collective_.me() == src_; }
  const Manifest& source() const { return is_source() ? sent_.manifest() : received_manifest_; }
  std::chrono::milliseconds timeout() const { return collective_.transport().timeout; }

  std::string describe() {
    src_ = collective_.member_of(arguments_.src);
    if (arguments_.destination) target_ = UnpackedState(*arguments_.destination);
    if (!is_source()) return {};
    sent_ = UnpackedState(*arguments_.state);
    sent_.prepare_all(timeout());
    return encode(sent_.manifest());
  }

  std::string request(const std::string& manifest) {
    if (!is_source()) received_manifest_ = decode_manifest(manifest);
    for (int id = 0; arguments_.unsharded_only && id < std::ssize(source().tensors); ++id) {
      if (source().tensors[id].sharded) refuse_source(id, "is sharded; gather it first");
    }
    if (arguments_.destination) {
      plan_in_place();
    } else if (arguments_.like) {
      plan_like();
    } else if (!is_source()) {
      plan_new_memory();
    }
    errors_.throw_if_at_or_before(ErrorKind::dtype_mismatch);
    // The source requests no regions, because it fills its own template locally.
    const Copies none;
    return encode_request(collective_.me(), is_source() ? none : plan_.copies, plan_.comparisons);
  }

  void refuse_source(int id, const char* reason) {
    errors_.add(ErrorKind::unsupported, [&] {
      return quoted_path_of(source().tree, id) + " of rank " + std::to_string(arguments_.src) +
             " " + reason;
    });
  }

  void require_data(int id) {
    if (source().tensors[id].device.is_meta())
      refuse_source(id, "is a meta tensor, and has no data");
  }

  std::vector<Pairing> match_template(Manifest& wanted) {
    Match found = match(source(), wanted, {}, errors_);
    if (!found.unmatched.empty()) {
      errors_.add(ErrorKind::unexpected_key, [&] {
        return "the source has " + quoted(found.unmatched[0]) + ", but the template does not";
      });
    }
    return std::move(found.tensors);
  }

  void plan_in_place() {
    std::vector<Pairing> pairings = match_template(target_.manifest());
    // A source that is refused anyway need not cover the template.
    std::erase_if(pairings, [&](const Pairing& pairing) {
      return arguments_.unsharded_only && source().tensors[pairing.source->id].sharded;
    });
    for (const Pairing& pairing : pairings) require_data(pairing.source->id);
    target_.mark_for_writing(pairings, to_id(arguments_.device), errors_);
    plan_ = plan_copies(source(), target_.manifest(), pairings, errors_);
  }

  DeviceId device_for(int id) {
    const DeviceId device = mapped(source().tensors[id].device, *arguments_.map_location);
    if (!device.is_meta()) require_data(id);
    const DeviceId of_group = collective_.transport().device;
    return device == DeviceId{of_group.type} ? of_group : device;
  }

  void plan_new_memory() {
    Manifest wanted{{}, source().tensors};
    for (int id = 0; id < std::ssize(wanted.tensors); ++id) {
      wanted.tensors.set_device(id, device_for(id));
    }
    plan_ = plan_identical_copy(wanted);
    wanted.tree = std::move(received_manifest_.tree);
    target_ = UnpackedState(std::move(wanted));
  }

  // Plans a result that has the source's tree and ties, and the shards of the `like` template.
  void plan_like() {
    UnpackedState like(*arguments_.like);
    std::vector<Pairing> pairings = match_template(like.manifest());
    errors_.throw_if_at_or_before(ErrorKind::unexpected_key);

    Manifest wanted;
    std::unordered_multimap<int, int> made_from;
    std::unordered_map<const TensorRef*, int> id_of_leaf;
    for (Pairing& pairing : pairings) {
      TensorSpec spec = like.manifest().tensors[pairing.target];
      spec.mesh.reset();  // Equal shards are one tensor, however they came about.
      spec.device = device_for(pairing.source->id);
      auto [made, end] = made_from.equal_range(pairing.source->id);
      while (made != end && wanted.tensors[made->second] != spec) ++made;
      if (made == end) {
        made = made_from.emplace(pairing.source->id, static_cast<int>(wanted.tensors.size()));
        wanted.tensors.push_back(std::move(spec));
      }
      pairing.target = id_of_leaf[pairing.source] = made->second;
    }
    wanted.tree = map_tensors<TreeSpec>(source().tree, [&](const TensorRef& ref) {
      const auto found = id_of_leaf.find(&ref);  // Absent where a mismatch was found.
      return found == id_of_leaf.end() ? TreeSpec() : TreeSpec(TensorRef{found->second});
    });
    plan_ = plan_copies(source(), wanted, pairings, errors_);
    target_ = UnpackedState(std::move(wanted));
  }

  std::vector<int> positions_of(std::vector<int> members) const {
    for (int& member : members) member = collective_.position_of(member);
    return members;
  }

  // The source lists what it sends, and makes the comparisons. Returns each member's routes.
  Rounds::Messages serve(const std::string& requests) {
    if (!is_source()) return Rounds::Messages(collective_.size());
    DeliveryPlan plan = plan_delivery(requests, source().tensors, src_, collective_.size());
    const auto views_of = [&](const Delivery& delivery) {
      ViewList views;
      views.reserve(sent_.views().shards.size());
      for (WireReader in(delivery.regions); !in.done();) {
        views.push_back(view_of(sent_.views(), read_region(in)));
      }
      return views;
    };
    for (const Delivery& direct : plan.direct) {
      traffic_.sends[collective_.position_of(direct.to.at(0))] = views_of(direct);
    }
    for (const Delivery& relay : plan.relays) {
      traffic_.relays.push_back({std::nullopt, positions_of(relay.to), views_of(relay)});
    }
    HostReader reader;
    for (const auto& asked : plan.comparisons) {
      if (reader.checksum(view_of(sent_.views(), asked.second.first)) ==
          reader.checksum(view_of(sent_.views(), asked.second.second))) {
        continue;
      }
      errors_.add(ErrorKind::replica_mismatch, [&] {
        return tie_conflict_message(source(), asked.second, collective_.ranks()[asked.first]);
      });
    }
    return std::move(plan.routes);
  }

  // A receiver gets its copies by those routes, and any others straight from the source.
  void expect_copies(const std::vector<Route>& routes) {
    ViewList targets = std::exchange(plan_.copies, {}).views_of(target_.views(), &Copy::to);
    ViewList& direct = traffic_.receives[collective_.position_of(src_)];
    if (routes.empty()) {
      direct = std::move(targets);
      return;
    }
    std::vector<bool> is_relayed(targets.size());
    for (const Route& route : routes) {
      Relay& relay = traffic_.relays.emplace_back(
          Relay{collective_.position_of(route.from), positions_of(route.to)});
      for (const int copy : route.copies) {
        is_relayed.at(copy) = true;
        relay.views.push_back(targets[copy]);
      }
    }
    for (size_t i = 0; i < targets.size(); ++i) {
      if (!is_relayed[i]) direct.push_back(targets[i]);
    }
  }

  void prepare(const std::vector<Route>& routes) {
    errors_.throw_if_any();
    target_.prepare(plan_.filled, timeout());
    if (!is_source()) expect_copies(routes);
    std::vector<Traffic> phases;
    phases.push_back(std::move(traffic_));
    exchange_.emplace(collective_.transport(), std::move(phases));
    local_copy_.emplace(sent_.views(), target_.views(), plan_);
  }

  // The source fills its own template last, since that may overwrite what it sends.
  void move_data() {
    target_.count_as_modified();
    exchange_->run();
    local_copy_->run();
  }

  Collective collective_;
  Arguments arguments_;
  int src_ = 0;                 // The source's member number.
  UnpackedState sent_;          // Only the source has this.
  Manifest received_manifest_;  // The source's manifest, on the other ranks.
  UnpackedState target_;
  ErrorCollector errors_;
  CopyPlan plan_;
  Traffic traffic_;
  std::optional<Exchange> exchange_;
  std::optional<LocalCopy> local_copy_;
};

State run_send(const char* name, const Group& group, int peer, const Arguments& arguments) {
  Collective pair(group.transport(), {name, "send from " + std::to_string(arguments.src)}, peer);
  return SendOrBroadcast(std::move(pair), arguments).run();
}

State run_broadcast(const char* name, const Group& group, Arguments arguments) {
  arguments.unsharded_only = true;
  Collective all(group.transport(), {name, "broadcast from " + std::to_string(arguments.src)});
  return SendOrBroadcast(std::move(all), arguments).run();
}

}  // namespace

void send(const State& state, int dst, const Group& group) {
  run_send("send", group, dst, {.src = group.rank(), .state = &state});
}

State recv(int src, const Group& group, const RecvOptions& options) {
  return run_send("recv", group, src,
                  {.src = src, .map_location = &options.map_location, .like = options.like});
}

void recv_into(State& destination, int src, const Group& group, const FillOptions& options) {
  run_send("recv_into", group, src,
           {.src = src, .destination = &destination, .device = options.device});
}

State broadcast(const State& state, int src, const Group& group, const MapLocation& map_location) {
  return run_broadcast("broadcast", group,
                       {.src = src, .state = &state, .map_location = &map_location});
}

void broadcast_into(const State& state, State& destination, int src, const Group& group,
                    const FillOptions& options) {
  run_broadcast(
      "broadcast_into", group,
      {.src = src, .state = &state, .destination = &destination, .device = options.device});
}

}  // namespace shardproof
