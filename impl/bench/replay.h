// Simulates the rounds of a large job in one process, so that one member's cost can be measured.
//
// Thousands of members do not fit in memory together. So a Recorder first runs each round for all
// members, one after another, and keeps what the first member receives. A Replay then serves those
// messages to that member, which runs the library's own series of rounds. The first member is the
// root of every reduction and owns the most keys, so no member does more.
#pragma once

#include <deque>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "plan/rounds.h"
#include "plan/router.h"

namespace shardproof::detail {

// What the first member receives in one round, and what it must make of that.
struct RecordedRound {
  std::vector<std::string> received;
  std::vector<std::string> produced;
};

class Recorder {
 public:
  explicit Recorder(int members) : members_(members) {}

  // The result of the reduction is `produced[0]`.
  RecordedRound all_reduce(const std::function<std::string(int member)>& work,
                           const Rounds::Combine& combine) const {
    RecordedRound round;
    const std::function<std::string(int, int)> subtree = [&](int root, int span) {
      std::string result = work(root);
      for (int distance = 1; distance < span && root + distance < members_; distance *= 2) {
        const std::string child = subtree(root + distance, distance);
        if (root == 0) round.received.push_back(child);
        result = combine(result, child);
      }
      return result;
    };
    round.produced.push_back(subtree(0, members_));
    return round;
  }

  // Takes each member's messages, and replaces them by those that it receives.
  RecordedRound all_to_all(std::vector<Rounds::Messages>& messages) const {
    RecordedRound round;
    std::vector<Router> routers;
    routers.reserve(members_);
    for (int i = 0; i < members_; ++i) routers.emplace_back(i, std::move(messages[i]));
    for (int distance = 1; distance < members_; distance *= 2) {
      std::vector<std::string> bundles(members_);
      for (int i = 0; i < members_; ++i) {
        bundles[(i + distance) % members_] = routers[i].bundle(distance);
      }
      round.produced.push_back(bundles[distance]);
      round.received.push_back(bundles[0]);
      for (int i = 0; i < members_; ++i) routers[i].accept(distance, bundles[i]);
    }
    for (int i = 0; i < members_; ++i) messages[i] = routers[i].take();
    return round;
  }

 private:
  int members_;
};

// Throws std::logic_error if the member's rounds or messages are not the recorded ones.
class Replay final : public Rounds {
 public:
  Replay(int members, std::deque<RecordedRound> rounds)
      : ranks_(members), rounds_(std::move(rounds)) {
    std::iota(ranks_.begin(), ranks_.end(), 0);
  }

  int me() const override { return 0; }
  const std::vector<int>& ranks() const override { return ranks_; }

  void agree(const std::function<void()>& work) override { work(); }

  Messages all_gather(const Work& work) override {
    Messages results = {work()};
    for (const std::string& message : next().received) results.push_back(receive(message));
    return results;
  }

  std::string all_reduce(const Work& work, const Combine& combine) override {
    const RecordedRound& round = next();
    std::string result = work();
    for (const std::string& child : round.received) result = combine(result, receive(child));
    require(result == round.produced.at(0));
    return result;
  }

  Messages all_to_all(const std::function<Messages()>& work) override {
    const RecordedRound& round = next();
    Router router(0, work());
    for (int step = 0; 1 << step < size(); ++step) {
      require(router.bundle(1 << step) == round.produced.at(step));
      router.accept(1 << step, receive(round.received.at(step)));
    }
    return router.take();
  }

  // Call this after the last round. Returns how many bytes the member has received.
  size_t finish() const {
    require(replayed_ == rounds_.size());
    return received_bytes_;
  }

 private:
  static void require(bool condition) {
    if (!condition) throw std::logic_error("the simulation does not follow the library's rounds");
  }

  const RecordedRound& next() {
    require(replayed_ < rounds_.size());
    return rounds_[replayed_++];
  }

  // Returns a copy, since a real member needs memory for what it receives.
  std::string receive(const std::string& message) {
    received_bytes_ += message.size();
    return message;
  }

  std::vector<int> ranks_;
  std::deque<RecordedRound> rounds_;
  size_t replayed_ = 0;
  size_t received_bytes_ = 0;
};

}  // namespace shardproof::detail
