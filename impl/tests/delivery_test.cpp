#include "plan/delivery.h"

#include <gtest/gtest.h>

#include <map>

#include "tests/random_boxes.h"

namespace shardproof::detail {
namespace {

// Each member wants the whole of some tensors, given by id. Every tensor has `bytes` bytes.
DeliveryPlan delivery_for(const std::vector<std::vector<int>>& wanted, int source, int64_t bytes) {
  TensorSpecs tensors;
  for (int id = 0; id < 4; ++id) tensors.push_back(TensorSpec::plain(byte_dtype(), Shape{bytes}));
  std::string requests;
  for (int member = 0; member < std::ssize(wanted); ++member) {
    Copies copies;
    for (const int id : wanted[member]) copies.push_back({{id, 0, whole(Shape{bytes})}});
    requests = combine_requests(requests, encode_request(member, copies, {}));
  }
  return plan_delivery(requests, tensors, source, std::ssize(wanted));
}

std::vector<Region> regions_of(const Delivery& delivery) {
  std::vector<Region> regions;
  for (WireReader in(delivery.regions); !in.done();) regions.push_back(read_region(in));
  return regions;
}

TEST(Delivery, LargeDataLeavesTheSourceOnceAndSmallDataTakesFewHops) {
  std::vector<std::vector<int>> wanted(64, {0, 1});
  wanted[5] = {};
  const auto most_hops = [&](const DeliveryPlan& plan) {
    int most = 0;
    for (int member = 0; member < 64; ++member) {
      int hops = 0;
      for (int at = member; at != 5; at = decode_routes(plan.routes[at]).at(0).from) ++hops;
      most = std::max(most, hops);
    }
    return most;
  };
  const DeliveryPlan large = delivery_for(wanted, 5, 1 << 30);
  EXPECT_TRUE(large.direct.empty());
  ASSERT_EQ(large.relays.size(), 1U);
  EXPECT_EQ(large.relays[0].to, std::vector{6});
  EXPECT_EQ(most_hops(large), 63);
  EXPECT_EQ(most_hops(delivery_for(wanted, 5, 1000)), 6);
}

TEST(Delivery, FillsEachCopyOnceWithTheRegionThatItAskedFor) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    RandomBoxes random(seed);
    std::vector<std::vector<int>> wanted(random.between(2, 12));
    const int source = random.between(0, std::ssize(wanted) - 1);
    for (int member = 0; member < std::ssize(wanted); ++member) {
      wanted[member].resize(member == source ? 0 : random.between(0, 4));
      for (int& id : wanted[member]) id = random.between(0, seed % 4);
    }
    const DeliveryPlan plan = delivery_for(wanted, source, seed % 3 == 0 ? 8 : 1 << 30);

    std::vector<std::map<int, int>> filled(wanted.size());  // By member and copy, the tensor.
    std::vector<size_t> routes_taken(wanted.size());
    for (const Delivery& relay : plan.relays) {
      const std::function<void(int, int)> pass = [&](int from, int to) {
        const Route route = decode_routes(plan.routes[to]).at(routes_taken[to]++);
        ASSERT_EQ(route.from, from);
        ASSERT_EQ(route.copies.size(), regions_of(relay).size());
        for (size_t i = 0; i < route.copies.size(); ++i) {
          ASSERT_TRUE(filled[to].emplace(route.copies[i], regions_of(relay)[i].tensor).second);
        }
        for (const int next : route.to) pass(to, next);
      };
      for (const int first : relay.to) pass(source, first);
    }
    for (const Delivery& direct : plan.direct) {
      ASSERT_EQ(direct.to.size(), 1U);
      int copy = 0;
      for (const Region& region : regions_of(direct)) {
        while (!filled[direct.to[0]].emplace(copy, region.tensor).second) ++copy;
      }
    }
    for (size_t member = 0; member < wanted.size(); ++member) {
      std::vector<int> got;
      for (const auto& [copy, tensor] : filled[member]) got.push_back(tensor);
      ASSERT_EQ(got, wanted[member]);
      ASSERT_EQ(routes_taken[member], decode_routes(plan.routes[member]).size());
    }
  }
}

}  // namespace
}  // namespace shardproof::detail
