// Send, receive and broadcast are one operation: a source delivers its state to a party.
#include <optional>
#include <unordered_map>
#include <utility>

#include "ops/copy_requests.h"
#include "ops/local_copy.h"
#include "shardproof/transfer.h"
#include "tensor/aten_conversions.h"
#include "tensor/unpacked_state.h"
#include "transport/collective.h"
#include "transport/exchange.h"

namespace shardproof {

using namespace detail;

namespace {

// What one rank gives and wants.
struct Part {
  int src;                             // Global.
  const State* given = nullptr;        // Read on `src` only.
  bool unsharded_only = false;         // As in a broadcast.
  State* destination = nullptr;        // To fill in place,
  at::Device device = at::kCPU;        // materialising its meta tensors here.
  const MapLocation* fresh = nullptr;  // Or: to receive into new memory, there,
  const State* like = nullptr;         // with these shards.
};

DeviceId mapped(DeviceId sender, const MapLocation& map) {
  for (const DeviceId key : {sender, DeviceId{sender.type}}) {
    for (const auto& [from, to] : map.devices) {
      if (to_id(from) == key) return to_id(to);
    }
  }
  return map.otherwise ? to_id(*map.otherwise) : DeviceId{sender.type};
}

class Delivery {
 public:
  Delivery(Party party, const Part& part) : party_(std::move(party)), part_(part) {}

  // Returns the new state, if one was asked for; on the source, its own.
  State run() {
    const std::vector<std::string> offers = party_.share([&] { return offer(); });
    const std::vector<std::string> requests =
        party_.collect(src_, [&] { return request(offers[src_]); });
    party_.agree([&] { prepare(requests); });
    party_.agree([&] { move_data(); }, ErrorKind::io);
    if (part_.destination) target_.write_back(*part_.destination);
    if (!part_.fresh) return {};
    return is_source() ? given_.build() : target_.build();
  }

 private:
  bool is_source() const { return party_.me() == src_; }
  const Manifest& source() const { return is_source() ? given_.manifest() : offered_; }
  std::chrono::milliseconds timeout() const { return party_.transport().timeout; }

  std::string offer() {
    src_ = party_.member_of(part_.src);
    if (part_.destination) target_ = Inventory(*part_.destination);
    if (!is_source()) return {};
    given_ = Inventory(*part_.given);
    given_.prepare_all(timeout());
    return encode(given_.manifest());
  }

  std::string request(const std::string& offer) {
    if (!is_source()) offered_ = decode_manifest(offer);
    for (int id = 0; part_.unsharded_only && id < std::ssize(source().tensors); ++id) {
      if (source().tensors[id].sharded) refuse_source(id, "is sharded; gather it first");
    }
    if (part_.destination) {
      plan_in_place();
    } else if (part_.like) {
      plan_like();
    } else if (!is_source()) {
      plan_fresh();
    }
    findings_.raise_through(ErrorKind::dtype_mismatch);
    // The source makes its own copies itself.
    return encode_request(is_source() ? std::span<Copy>() : plan_.copies, plan_.comparisons);
  }

  void refuse_source(int id, const char* reason) {
    findings_.add(ErrorKind::unsupported, [&] {
      return quoted_path_of(source().tree, id) + " of rank " + std::to_string(part_.src) + " " +
             reason;
    });
  }

  void require_data(int id) {
    if (source().tensors[id].device.is_meta())
      refuse_source(id, "is a meta tensor, and has no data");
  }

  std::vector<Pairing> match_template(Manifest& wanted) {
    Match found = match(source(), wanted, {}, findings_);
    if (!found.unclaimed.empty()) {
      findings_.add(ErrorKind::unexpected_key, [&] {
        return "the source has " + quoted(found.unclaimed[0]) + ", but the template does not";
      });
    }
    return std::move(found.tensors);
  }

  void plan_in_place() {
    std::vector<Pairing> pairings = match_template(target_.manifest());
    // A source that is refused anyway need not cover the template.
    std::erase_if(pairings, [&](const Pairing& pairing) {
      return part_.unsharded_only && source().tensors[pairing.source->id].sharded;
    });
    for (const Pairing& pairing : pairings) require_data(pairing.source->id);
    target_.claim(pairings, to_id(part_.device), findings_);
    plan_ = plan_fill(source(), target_.manifest(), pairings, findings_);
  }

  DeviceId device_for(int id) {
    const DeviceId device = mapped(source().tensors[id].device, *part_.fresh);
    if (!device.is_meta()) require_data(id);
    const DeviceId of_group = party_.transport().device;
    return device == DeviceId{of_group.type} ? of_group : device;
  }

  void plan_fresh() {
    Manifest wanted = source();
    for (int id = 0; id < std::ssize(wanted.tensors); ++id) {
      wanted.tensors.set_device(id, device_for(id));
    }
    plan_ = plan_replica(wanted);
    target_ = Inventory(std::move(wanted));
  }

  // The source's tree and ties, with the template's shards.
  void plan_like() {
    Inventory like(*part_.like);
    std::vector<Pairing> pairings = match_template(like.manifest());
    findings_.raise_through(ErrorKind::unexpected_key);

    Manifest wanted;
    std::unordered_multimap<int, int> made_from;
    std::unordered_map<const TensorRef*, int> id_of_leaf;
    for (Pairing& pairing : pairings) {
      TensorSpec spec = like.manifest().tensors[pairing.target];
      spec.device = device_for(pairing.source->id);
      auto [made, end] = made_from.equal_range(pairing.source->id);
      while (made != end && wanted.tensors[made->second] != spec) ++made;
      if (made == end) {
        made = made_from.emplace(pairing.source->id, static_cast<int>(wanted.tensors.size()));
        wanted.tensors.push_back(std::move(spec));
      }
      pairing.target = id_of_leaf[pairing.source] = made->second;
    }
    wanted.tree = convert<Outline>(source().tree, [&](const TensorRef& ref) {
      const auto found = id_of_leaf.find(&ref);  // Absent where a mismatch was found.
      return found == id_of_leaf.end() ? Outline() : Outline(TensorRef{found->second});
    });
    plan_ = plan_fill(source(), wanted, pairings, findings_);
    target_ = Inventory(std::move(wanted));
  }

  void prepare(const std::vector<std::string>& requests) {
    std::vector<Traffic> traffic(1);
    for (int member = 0; is_source() && member < party_.size(); ++member) {
      std::vector<View> views = serve_request(requests[member], party_.ranks()[member], source(),
                                              given_.views(), findings_);
      if (member != src_) traffic[0].sends[party_.position_of(member)] = std::move(views);
    }
    findings_.raise();

    target_.prepare(plan_.filled, timeout());
    if (!is_source()) {
      std::vector<View>& views = traffic[0].receives[party_.position_of(src_)];
      views.reserve(plan_.copies.size());
      for (const Copy& copy : std::exchange(plan_.copies, {})) {
        views.push_back(view_of(target_.views(), copy.to));
      }
    }
    exchange_.emplace(party_.transport(), std::move(traffic));
    rest_.emplace(given_.views(), target_.views(), plan_);
  }

  // The source fills its own template last, since that may overwrite what it sends.
  void move_data() {
    exchange_->run();
    rest_->run();
  }

  Party party_;
  Part part_;
  int src_ = 0;       // A member.
  Inventory given_;   // On the source,
  Manifest offered_;  // and what the others know of it.
  Inventory target_;
  Findings findings_;
  FillPlan plan_;
  std::optional<Exchange> exchange_;
  std::optional<LocalFill> rest_;
};

State deliver_to_one(const char* name, const Group& group, int peer, const Part& part) {
  Party pair(group.transport(), {name, "send from " + std::to_string(part.src)}, peer);
  return Delivery(std::move(pair), part).run();
}

State deliver_to_all(const char* name, const Group& group, Part part) {
  part.unsharded_only = true;
  Party all(group.transport(), {name, "broadcast from " + std::to_string(part.src)});
  return Delivery(std::move(all), part).run();
}

}  // namespace

void send(const State& state, int dst, const Group& group) {
  deliver_to_one("send", group, dst, {.src = group.rank(), .given = &state});
}

State recv(int src, const Group& group, const RecvOptions& options) {
  return deliver_to_one("recv", group, src,
                        {.src = src, .fresh = &options.map_location, .like = options.like});
}

void recv_into(State& destination, int src, const Group& group, const FillOptions& options) {
  deliver_to_one("recv_into", group, src,
                 {.src = src, .destination = &destination, .device = options.device});
}

State broadcast(const State& state, int src, const Group& group, const MapLocation& map_location) {
  return deliver_to_all("broadcast", group, {.src = src, .given = &state, .fresh = &map_location});
}

void broadcast_into(const State& state, State& destination, int src, const Group& group,
                    const FillOptions& options) {
  deliver_to_all(
      "broadcast_into", group,
      {.src = src, .given = &state, .destination = &destination, .device = options.device});
}

}  // namespace shardproof
