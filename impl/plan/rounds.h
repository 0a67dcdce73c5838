// The ways in which the ranks of one operation exchange metadata, and fail together.
//
// An operation is a series of rounds. In each, every rank runs some local work and the ranks then
// pool the outcomes. If the work throws on any rank, the round throws the same Error on all of
// them: the one whose kind takes precedence, and among those the lowest rank's. So no rank is left
// waiting for a peer that has given up.
//
// Collective (transport/collective.h) makes the rounds over a network. The planning benchmark
// simulates them.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "shardproof/error.h"

namespace shardproof::detail {

// The ranks that take part are its members, numbered from 0 in the group's order. Every member must
// make the same rounds in the same order.
class Rounds {
 public:
  using Work = std::function<std::string()>;
  // Joins the results of two adjacent runs of members into one. It may throw, as work may.
  using Combine = std::function<std::string(std::string_view earlier, std::string_view later)>;
  using Messages = std::vector<std::string>;  // One for each member.

  virtual ~Rounds() = default;

  virtual int me() const = 0;                         // This rank's member number.
  virtual const std::vector<int>& ranks() const = 0;  // Each member's global rank.
  int size() const { return static_cast<int>(ranks().size()); }

  // Throws Error (unsupported) if no member has that global rank.
  int member_of(int rank) const {
    const auto found = std::ranges::find(ranks(), rank);
    if (found != ranks().end()) return static_cast<int>(found - ranks().begin());
    throw Error(ErrorKind::unsupported, "rank " + std::to_string(rank) + " is not in the group");
  }

  // Returns once the work has succeeded on every member.
  virtual void agree(const std::function<void()>& work) = 0;

  // Gives every member the results of all members' work.
  virtual Messages all_gather(const Work& work) = 0;

  // Combines the results in pairs, up a binomial tree, and gives every member the outcome. No
  // member calls `combine` more than log2(size) times, rounded up.
  virtual std::string all_reduce(const Work& work, const Combine& combine) = 0;

  // The work returns a message for each member. Returns the message from each member.
  virtual Messages all_to_all(const std::function<Messages()>& work) = 0;
};

// Work that is divided by key: the member that deals with key number `key` for all the others.
inline int owner_of(int key, int members) {
  return key % members;
}

}  // namespace shardproof::detail
