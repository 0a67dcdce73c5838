#include "plan/delivery.h"

#include <algorithm>
#include <bit>
#include <map>
#include <unordered_map>
#include <utility>

#include "plan/batching.h"

namespace shardproof::detail {
namespace {

// One distinct request. Both parts are encoded, so joining two lists of members is appending.
struct SharedRequest {
  std::string_view wishes;
  std::string members;
};

std::vector<SharedRequest> split_requests(std::string_view bytes) {
  std::vector<SharedRequest> requests;
  for (WireReader in(bytes); !in.done();) requests.push_back({in.text(), std::string(in.text())});
  return requests;
}

// How many members each one passes a relay on to. A chain costs every link one copy, but its last
// member waits for a batch at each hop. A binary tree costs two copies, and has few hops.
size_t fan_out(int64_t bytes, size_t receivers) {
  const int64_t batch = std::min(bytes, kRelayLimits.max_message_bytes);
  const auto depth = static_cast<int64_t>(std::bit_width(receivers + 1)) - 1;
  const int64_t as_chain = bytes + (static_cast<int64_t>(receivers) - 1) * batch;
  return as_chain <= 2 * (bytes + (depth - 1) * batch) ? 1 : 2;
}

// Writes numbers that mostly count upwards, as the start and the length of each run.
std::string encode_runs(const std::vector<int>& numbers) {
  WireWriter out;
  for (size_t begin = 0, end = 0; begin < numbers.size(); begin = end) {
    for (++end; end < numbers.size() && numbers[end] == numbers[end - 1] + 1;) ++end;
    out.number(numbers[begin]);
    out.number(static_cast<int64_t>(end - begin));
  }
  return out.take();
}

class DeliveryPlanner {
 public:
  DeliveryPlanner(const TensorSpecs& tensors, int source, int members)
      : tensors_(tensors), source_(source), members_(members), routes_(members) {}

  DeliveryPlan run(std::string_view requests) {
    for (const SharedRequest& request : split_requests(requests)) read(request);
    if (members_ > 2) plan_relays();
    for (Request& request : requests_) {
      Delivery direct{std::move(request.members)};
      if (members_ <= 2) direct.regions = request.all_regions;
      for (size_t i = 0; i < request.encoded.size(); ++i) {
        if (!request.is_relayed[i]) direct.regions += request.encoded[i];
      }
      if (!direct.regions.empty()) plan_.direct.push_back(std::move(direct));
    }
    plan_.routes = take_all(routes_);
    return std::move(plan_);
  }

 private:
  struct Request {
    std::vector<int> members;
    std::string_view all_regions;
    std::vector<std::string_view> encoded;  // Each region's bytes, if there can be relays.
    std::vector<bool> is_relayed;
  };

  // The requests that have some region, in rising order, and its position in each.
  struct Demand {
    absl::InlinedVector<int, 1> requests;
    absl::InlinedVector<int, 1> positions;
  };

  void read(const SharedRequest& shared) {
    Request& request = requests_.emplace_back();
    for (WireReader in(shared.members); !in.done();) request.members.push_back(in.small_number());
    WireReader in(shared.wishes);
    request.all_regions = in.text();
    for (WireReader regions(request.all_regions); members_ > 2 && !regions.done();) {
      const std::string_view rest = regions.rest();
      read_region(regions);
      request.encoded.push_back(rest.substr(0, rest.size() - regions.rest().size()));
    }
    request.is_relayed.resize(request.encoded.size());
    const int first = std::ranges::min(request.members);
    while (!in.done()) plan_.comparisons.push_back({first, {read_region(in), read_region(in), 0}});
  }

  // A region that a request has twice counts as two regions.
  std::vector<Demand> list_demands() const {
    std::vector<Demand> demands;
    std::unordered_map<std::string_view, absl::InlinedVector<size_t, 1>> by_region;
    for (int request = 0; request < std::ssize(requests_); ++request) {
      for (int position = 0; position < std::ssize(requests_[request].encoded); ++position) {
        auto& alike = by_region[requests_[request].encoded[position]];
        const auto* open = std::ranges::find_if(
            alike, [&](size_t demand) { return demands[demand].requests.back() != request; });
        if (open == alike.end()) {
          open = &alike.emplace_back(demands.size());
          demands.emplace_back();
        }
        demands[*open].requests.push_back(request);
        demands[*open].positions.push_back(position);
      }
    }
    return demands;
  }

  // The regions that the same members want form one relay.
  void plan_relays() {
    const std::vector<Demand> demands = list_demands();
    std::map<absl::InlinedVector<int, 1>, std::vector<const Demand*>> relays;
    for (const Demand& demand : demands) {
      if (demand.requests.size() > 1 || requests_[demand.requests[0]].members.size() > 1) {
        relays[demand.requests].push_back(&demand);
      }
    }
    for (const auto& [requests, wanted] : relays) add_relay(wanted);
  }

  void add_relay(const std::vector<const Demand*>& wanted) {
    Delivery& relay = plan_.relays.emplace_back();
    int64_t bytes = 0;
    for (const Demand* demand : wanted) {
      WireReader encoded(requests_[demand->requests[0]].encoded[demand->positions[0]]);
      relay.regions += encoded.rest();
      const Region region = read_region(encoded);
      bytes += volume(region.box.size) * tensors_[region.tensor].dtype->size;
    }

    // Each member that takes part, with its encoded copies. Neighbouring ranks tend to share a
    // host, so they follow each other.
    std::vector<std::pair<int, std::string>> stops = {{source_, ""}};
    for (size_t i = 0; i < wanted[0]->requests.size(); ++i) {
      Request& request = requests_[wanted[0]->requests[i]];
      std::vector<int> copies;
      copies.reserve(wanted.size());
      for (const Demand* demand : wanted) {
        request.is_relayed[copies.emplace_back(demand->positions[i])] = true;
      }
      const std::string runs = encode_runs(copies);
      for (const int member : request.members) stops.emplace_back(member, runs);
    }
    std::ranges::sort(
        stops, {}, [&](const auto& stop) { return (stop.first - source_ + members_) % members_; });

    const size_t fan = fan_out(bytes, stops.size() - 1);
    const auto children = [&](size_t stop) {
      std::vector<int> members;
      for (size_t i = fan * stop + 1; i <= fan * stop + fan && i < stops.size(); ++i) {
        members.push_back(stops[i].first);
      }
      return members;
    };
    relay.to = children(0);
    for (size_t stop = 1; stop < stops.size(); ++stop) {
      WireWriter& out = routes_[stops[stop].first];
      const std::vector<int> to = children(stop);
      out.number(stops[(stop - 1) / fan].first);
      out.shape(Shape(to.begin(), to.end()));
      out.text(stops[stop].second);
    }
  }

  const TensorSpecs& tensors_;
  int source_;
  int members_;
  std::vector<Request> requests_;
  std::vector<WireWriter> routes_;
  DeliveryPlan plan_;
};

}  // namespace

std::string encode_request(int member, const Copies& copies,
                           std::span<const Comparison> comparisons) {
  WireWriter regions;
  for (size_t i = 0; i < copies.size(); ++i) write_region(regions, copies[i].from);
  WireWriter wishes;
  wishes.text(regions.take());
  for (const Comparison& comparison : comparisons) {
    write_region(wishes, comparison.first);
    write_region(wishes, comparison.second);
  }
  WireWriter members;
  members.number(member);
  WireWriter out;
  out.text(wishes.take());
  out.text(members.take());
  return out.take();
}

std::string combine_requests(std::string_view earlier, std::string_view later) {
  std::vector<SharedRequest> requests = split_requests(earlier);
  std::unordered_map<std::string_view, size_t> known;
  for (size_t i = 0; i < requests.size(); ++i) known.emplace(requests[i].wishes, i);
  for (SharedRequest& request : split_requests(later)) {
    if (const auto found = known.find(request.wishes); found != known.end()) {
      requests[found->second].members += request.members;
    } else {
      requests.push_back(std::move(request));
    }
  }
  WireWriter out;
  for (const auto& [wishes, members] : requests) {
    out.text(wishes);
    out.text(members);
  }
  return out.take();
}

DeliveryPlan plan_delivery(std::string_view requests, const TensorSpecs& tensors, int source,
                           int members) {
  return DeliveryPlanner(tensors, source, members).run(requests);
}

std::vector<Route> decode_routes(std::string_view bytes) {
  std::vector<Route> routes;
  for (WireReader in(bytes); !in.done();) {
    Route& route = routes.emplace_back(Route{in.small_number()});
    for (const int64_t member : in.shape()) route.to.push_back(static_cast<int>(member));
    for (WireReader runs(in.text()); !runs.done();) {
      const int first = runs.small_number();
      for (int i = 0, count = runs.small_number(); i < count; ++i)
        route.copies.push_back(first + i);
    }
  }
  return routes;
}

}  // namespace shardproof::detail
