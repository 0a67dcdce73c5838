// One member's part in an all-to-all of small messages, by Bruck's algorithm. Messages travel in
// bundles through other members, so each member sends log2(members) bundles and not a message to
// every peer.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/wire.h"

namespace shardproof::detail {

// For each `distance` of 1, 2, 4 and so on below the number of members, send `bundle(distance)` to
// the member that many places on, and `accept` the one from the member that many places back.
class Router {
 public:
  // `messages` has one for each member.
  Router(int me, std::vector<std::string> messages) : me_(me), by_distance_(std::move(messages)) {
    std::ranges::rotate(by_distance_, by_distance_.begin() + me);
  }

  std::string bundle(int distance) const {
    WireWriter out;
    for (size_t i = distance; i < by_distance_.size(); ++i) {
      if ((i & distance) != 0) out.text(by_distance_[i]);
    }
    return out.take();
  }

  void accept(int distance, std::string_view bundle) {
    WireReader in(bundle);
    for (size_t i = distance; i < by_distance_.size(); ++i) {
      if ((i & distance) != 0) by_distance_[i] = in.text();
    }
  }

  // After the last bundle, returns the message from each member.
  std::vector<std::string> take() {
    std::ranges::reverse(by_distance_);
    std::ranges::rotate(by_distance_, by_distance_.end() - me_ - 1);
    return std::move(by_distance_);
  }

 private:
  int me_;
  // The messages that are here now, by the distance from their sender to their receiver.
  std::vector<std::string> by_distance_;
};

}  // namespace shardproof::detail
