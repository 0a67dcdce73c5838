#include "plan/copy_plan.h"

#include <absl/container/inlined_vector.h>

#include <map>
#include <set>
#include <utility>

#include "layout/cover.h"

namespace shardproof::detail {
namespace {

// The boxes that one source tensor offers.
class Offer {
 public:
  Offer(const Manifest& source, int tensor)
      : tensor_(tensor), boxes_(list(source.tensors[tensor])) {}

  std::optional<std::vector<Supply>> supply(const Box& wanted) const {
    return cover(boxes_, wanted);
  }

  // Where `box`, a part of what that supply names, is in the source.
  Region region(const Supply& supply, Box box) const {
    const auto& [shard, piece] = pieces_[supply.source];
    return {tensor_, shard, local_box(std::move(box), *piece)};
  }

 private:
  std::vector<const Box*> list(const TensorSpec& spec) {
    std::vector<const Box*> boxes;
    for (int shard = 0; shard < std::ssize(spec.shards); ++shard) {
      for (const Piece& piece : spec.shards[shard].pieces) {
        pieces_.push_back({shard, &piece});
        boxes.push_back(&piece.box);
      }
    }
    return boxes;
  }

  int tensor_;
  absl::InlinedVector<std::pair<int, const Piece*>, 1> pieces_;
  BoxSet boxes_;
};

class Planner {
 public:
  Planner(const Manifest& source, const Manifest& target, Findings& findings)
      : source_(source),
        target_(target),
        findings_(findings),
        first_source_(target.tensors.size(), kNone) {
    plan_.copies.reserve(target.tensors.size());
  }

  void add(int from, int to) {
    const int first = first_source_[to];
    if (first == kNone) {
      first_source_[to] = from;
      plan_.filled.push_back(to);
      fill(from, to);
    } else if (first != from && compared_.emplace(from, to).second) {
      work_out(from, to, first);
    }
  }

  FillPlan take() { return std::move(plan_); }

 private:
  static constexpr int kNone = -1;

  // Positions in the plan.
  struct Mark {
    size_t copies;
    size_t zeros;
  };

  Mark mark() const { return {plan_.copies.size(), plan_.zeros.size()}; }

  // Repeats what was planned for the first pair of these kinds, whose findings stand for all.
  void fill(int from, int to) {
    const auto [entry, is_new] =
        planned_.try_emplace({source_.tensors.kind_of(from), target_.tensors.kind_of(to)});
    auto& [begin, end] = entry->second;
    if (is_new) {
      begin = mark();
      work_out(from, to, kNone);
      end = mark();
      return;
    }
    for (size_t i = begin.copies; i < end.copies; ++i) {
      Copy& copy = plan_.copies.emplace_back(plan_.copies[i]);
      copy.from.tensor = from;
      copy.to.tensor = to;
    }
    for (size_t i = begin.zeros; i < end.zeros; ++i) {
      plan_.zeros.emplace_back(plan_.zeros[i]).tensor = to;
    }
  }

  // Where the target has a `first` source already, `from` is only compared with that.
  void work_out(int from, int to, int first) {
    if (!terms_agree(from, to)) return;

    const Offer offer(source_, from);
    std::optional<Offer> first_offer;
    if (first != kNone && has_data(source_, first)) first_offer.emplace(source_, first);
    const TensorSpec& wanted = target_.tensors[to];
    for (int shard = 0; shard < std::ssize(wanted.shards); ++shard) {
      for (const Piece& piece : wanted.shards[shard].pieces) {
        auto supplies = offer.supply(piece.box);
        if (!supplies) return report_gap(piece.box, from, to);
        if (!has_data(source_, from) || !has_data(target_, to)) continue;
        const bool zero = wanted.role.term > 0 && source_.tensors[from].role.terms == 1;
        for (Supply& supply : *supplies) {
          if (first == kNone) {
            Region region{to, shard, local_box(supply.box, piece)};
            if (zero) {
              plan_.zeros.push_back(std::move(region));
            } else {
              plan_.copies.push_back({offer.region(supply, supply.box), std::move(region)});
            }
          } else if (first_offer) {
            compare(*first_offer, offer, supply, to);
          }
        }
      }
    }
  }

  static bool has_data(const Manifest& manifest, int tensor) {
    return !manifest.tensors[tensor].device.is_meta();
  }

  bool terms_agree(int from, int to) {
    const int given = source_.tensors[from].role.terms;
    const int wanted = target_.tensors[to].role.terms;
    if (given == 1 || given == wanted) return true;
    findings_.add(ErrorKind::shape_mismatch, [&] {
      return quoted_path_of(target_.tree, to) + " is a partial sum of " + std::to_string(given) +
             " terms in the source, but of " + std::to_string(wanted) + " in the template";
    });
    return false;
  }

  void report_gap(const Box& wanted, int from, int to) {
    findings_.add(ErrorKind::shape_mismatch, [&] {
      std::vector<const Box*> held;
      for (const ShardSpec& shard : source_.tensors[from].shards) {
        for (const Piece& piece : shard.pieces) held.push_back(&piece.box);
      }
      std::string offered = held.empty() ? "none of it" : "only " + to_text(*held[0]);
      if (held.size() > 1) offered += " and " + std::to_string(held.size() - 1) + " more boxes";
      return "the template holds " + to_text(wanted) + " of " + quoted_path_of(target_.tree, to) +
             ", but the source holds " + offered;
    });
  }

  void compare(const Offer& first, const Offer& second, const Supply& supply, int to) {
    const auto parts = first.supply(supply.box);
    if (!parts) return;  // The gap is among the findings.
    for (const Supply& part : *parts) {
      plan_.comparisons.push_back(
          {first.region(part, part.box), second.region(supply, part.box), to});
    }
  }

  const Manifest& source_;
  const Manifest& target_;
  Findings& findings_;
  std::vector<int> first_source_;
  std::set<std::pair<int, int>> compared_;
  std::map<std::pair<int, int>, std::pair<Mark, Mark>> planned_;  // By the two kinds.
  FillPlan plan_;
};

}  // namespace

FillPlan plan_fill(const Manifest& source, const Manifest& target,
                   const std::vector<Pairing>& pairings, Findings& findings) {
  Planner planner(source, target, findings);
  for (const Pairing& pairing : pairings) planner.add(pairing.source->id, pairing.target);
  return planner.take();
}

FillPlan plan_replica(const Manifest& target) {
  FillPlan plan;
  plan.copies.reserve(target.tensors.size());
  for (int tensor = 0; tensor < std::ssize(target.tensors); ++tensor) {
    plan.filled.push_back(tensor);
    const TensorSpec& spec = target.tensors[tensor];
    if (spec.device.is_meta()) continue;
    for (int shard = 0; shard < std::ssize(spec.shards); ++shard) {
      if (volume(spec.shards[shard].size) == 0) continue;
      const Region region{tensor, shard, whole(spec.shards[shard].size)};
      plan.copies.push_back({region, region});
    }
  }
  return plan;
}

std::string tie_conflict(const Manifest& source, const Comparison& comparison, int rank) {
  return quoted_path_of(source.tree, comparison.first.tensor) + " and " +
         quoted_path_of(source.tree, comparison.second.tensor) +
         " differ in the source, but are one tied tensor in the template of rank " +
         std::to_string(rank);
}

}  // namespace shardproof::detail
