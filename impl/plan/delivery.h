// Plans how the source of a send or a broadcast gets each region to the members that want it.
//
// Each member tells the source what it wants in a request. The source sends a region that several
// want only once, and they pass it on to each other as it arrives. So the time of a broadcast
// hardly grows with the number of members.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plan/copy_plan.h"
#include "plan/rounds.h"

namespace shardproof::detail {

// The work and the combination of a reduction to the source. A request has the copies' source
// regions, and the regions to compare because the member's template ties them. Equal requests are
// kept once.
std::string encode_request(int member, const Copies& copies,
                           std::span<const Comparison> comparisons);
std::string combine_requests(std::string_view earlier, std::string_view later);

// What the source sends. A relay goes to the first members of those that pass it on.
struct Delivery {
  std::vector<int> to;
  std::string regions;  // One after another, as `write_region` encodes them.
};

struct DeliveryPlan {
  std::vector<Delivery> direct;  // At most one for each member, in the order of its copies.
  std::vector<Delivery> relays;
  Rounds::Messages routes;  // For each member, its encoded part in the relays.
  // Each comparison, with the first member that asks for it.
  std::vector<std::pair<int, Comparison>> comparisons;
};

// Runs on member `source`, whose tensors are `tensors`, with the result of that reduction.
DeliveryPlan plan_delivery(std::string_view requests, const TensorSpecs& tensors, int source,
                           int members);

// A member's part in one relay.
struct Route {
  int from;
  std::vector<int> to;
  std::vector<int> copies;  // Positions in its request, in the order in which they travel.
};

// All members get their routes in the order of DeliveryPlan::relays.
std::vector<Route> decode_routes(std::string_view bytes);

}  // namespace shardproof::detail
