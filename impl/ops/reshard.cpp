// Implements reshard. The senders' union is matched with each receiver's template, as a checkpoint
// would be, and each receiver then fetches its boxes from the senders that hold them.
#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ops/box_fetcher.h"
#include "ops/casts.h"
#include "ops/state_union.h"
#include "plan/copy_plan.h"
#include "shardproof/transfer.h"
#include "tensor/aten_conversions.h"
#include "tensor/unpacked_state.h"

namespace shardproof {

using namespace detail;

namespace {

// Such as "0-3, 8".
std::string ranges_text(const std::set<int>& ranks) {
  std::string text;
  for (const int rank : ranks) {
    if (!ranks.contains(rank - 1)) {
      text += (text.empty() ? "" : ", ") + std::to_string(rank);
    } else if (!ranks.contains(rank + 1)) {
      text += "-" + std::to_string(rank);
    }
  }
  return text.empty() ? "no rank" : text;
}

// What some receivers have found in matching their templates. Other members send the empty string.
struct MatchOutcome {
  bool has_comparisons;
  std::string_view unmatched;  // The senders' keys that none of them has.

  std::string encode() const { return std::string(1, has_comparisons ? 1 : 0).append(unmatched); }
  static MatchOutcome decode(std::string_view bytes) { return {bytes[0] != 0, bytes.substr(1)}; }

  static std::string combine(std::string_view earlier, std::string_view later) {
    if (earlier.empty() || later.empty()) return std::string(earlier.empty() ? later : earlier);
    const MatchOutcome a = decode(earlier);
    const MatchOutcome b = decode(later);
    const std::string unmatched = unmatched_by_both(a.unmatched, b.unmatched);
    return MatchOutcome{a.has_comparisons || b.has_comparisons, unmatched}.encode();
  }
};

class Reshard {
 public:
  Reshard(const Group& group, const ReshardOptions& options)
      : options_(options),
        senders_(options.src.begin(), options.src.end()),
        receivers_(options.dst.begin(), options.dst.end()),
        is_receiver_(receivers_.contains(group.rank())),
        collective_(group.transport(), {"reshard", signature()}) {}

  void run(const State& state, State& destination) {
    all_.emplace(collective_, Leaves::all, [&] { return describe(state, destination); });
    all_->compare_replicas(source_.views(), preferred_, std::nullopt);
    const std::string matched =
        collective_.all_reduce([&] { return plan(); }, MatchOutcome::combine);
    check_unexpected_keys(MatchOutcome::decode(matched).unmatched, errors_);
    if (MatchOutcome::decode(matched).has_comparisons) compare_tied_sources();

    BoxFetcher fetcher = new_fetcher();
    fetcher.plan([&] {
      errors_.throw_if_any();
      target_.prepare(plan_.filled, collective_.transport().timeout);
      for (size_t i = 0; i < plan_.copies.size(); ++i) {
        const Copy copy = plan_.copies[i];
        fetcher.want(copy.from.tensor, copy.from.box, view_of(target_.views(), copy.to));
      }
    });
    collective_.agree(
        [&] {
          target_.count_as_modified();
          fetcher.run();
          for (const Region& region : plan_.zeros) zero_values(view_of(target_.views(), region));
        },
        ErrorKind::io);
    if (is_receiver_) target_.write_back(destination);
  }

 private:
  int rank() const { return collective_.ranks()[collective_.me()]; }

  std::string signature() const {
    std::string text = "reshard from " + ranges_text(senders_) + " to " + ranges_text(receivers_);
    if (options_.replicas_from) {
      text += ", replicas from " + std::to_string(*options_.replicas_from);
    }
    return text + (options_.strict ? "" : ", not strict");
  }

  const Manifest* describe(const State& state, const State& destination) {
    const std::set<int> members(collective_.ranks().begin(), collective_.ranks().end());
    for (const auto& [name, ranks] : {std::pair("src", &senders_), {"dst", &receivers_}}) {
      if (!ranks->empty() && std::ranges::includes(members, *ranks)) continue;
      throw Error(ErrorKind::unsupported, std::string(name) + " has " + ranges_text(*ranks) +
                                              ", and the group has only " + ranges_text(members));
    }
    if (const std::optional<int> preferred = options_.replicas_from) {
      if (!senders_.contains(*preferred)) {
        throw Error(ErrorKind::unsupported, "replicas_from is rank " + std::to_string(*preferred) +
                                                ", which is not in src");
      }
      preferred_ = collective_.member_of(*preferred);
    }
    if (is_receiver_) target_ = UnpackedState(destination);
    if (!senders_.contains(rank())) return nullptr;
    source_ = UnpackedState(state);
    source_.prepare_all(collective_.transport().timeout);
    return &source_.manifest();
  }

  std::string plan() {
    all_->errors.throw_if_any();
    if (!is_receiver_) return {};
    whole_ = all_->take_whole();
    Match found = match(whole_, target_.manifest(), {options_.strict, options_.cast}, errors_);
    target_.mark_for_writing(found.tensors, to_id(options_.device), errors_);
    if (options_.cast) refuse_impossible_casts(whole_, target_.manifest(), found.tensors, errors_);
    plan_ = plan_copies(whole_, target_.manifest(), found.tensors, errors_);
    return MatchOutcome{!plan_.comparisons.empty(), encode(found.unmatched)}.encode();
  }

  BoxFetcher new_fetcher() {
    const auto stages = static_cast<int>(std::max(senders_.size(), receivers_.size()));
    return {collective_, *all_, source_.views(), preferred_, stages};
  }

  // Where a template ties keys that the senders do not, their boxes may lie on different senders.
  // So the receiver fetches both, and compares them.
  void compare_tied_sources() {
    BoxFetcher fetcher = new_fetcher();
    std::vector<Buffer> memory;
    const auto fetch = [&](const Region& region) {
      const Dtype dtype = whole_.tensors[region.tensor].dtype;
      memory.push_back(allocate_buffer(volume(region.box.size) * dtype->size));
      const View copy = row_major_view(memory.back().data, region.box.size, dtype);
      fetcher.want(region.tensor, region.box, copy);
      return copy;
    };
    std::vector<std::pair<View, View>> copies;
    fetcher.plan([&] {
      errors_.throw_if_at_or_before(ErrorKind::dtype_mismatch);
      for (const Comparison& comparison : plan_.comparisons) {
        copies.push_back({fetch(comparison.first), fetch(comparison.second)});
      }
    });
    collective_.agree([&] { fetcher.run(); }, ErrorKind::io);
    for (size_t i = 0; i < copies.size(); ++i) {
      const auto& [a, b] = copies[i];
      if (a.dtype == b.dtype && std::memcmp(a.data, b.data, a.bytes()) == 0) continue;
      errors_.add(ErrorKind::replica_mismatch,
                  [&] { return tie_conflict_message(whole_, plan_.comparisons[i], rank()); });
    }
  }

  const ReshardOptions& options_;
  std::set<int> senders_;  // Global ranks.
  std::set<int> receivers_;
  bool is_receiver_;
  Collective collective_;
  std::optional<int> preferred_;  // A member.
  UnpackedState source_;
  UnpackedState target_;
  std::optional<StateUnion> all_;
  Manifest whole_;  // The senders' union, on a receiver.
  ErrorCollector errors_;
  CopyPlan plan_;
};

}  // namespace

void reshard(const State& state, State& destination, const Group& group,
             const ReshardOptions& options) {
  Reshard(group, options).run(state, destination);
}

}  // namespace shardproof
