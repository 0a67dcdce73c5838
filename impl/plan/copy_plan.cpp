#include "plan/copy_plan.h"

#include <absl/container/inlined_vector.h>

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "layout/cover.h"

namespace shardproof::detail {
namespace {

// The boxes that the source holds of one tensor.
class SourceBoxes {
 public:
  SourceBoxes(const Manifest& source, int tensor)
      : tensor_(tensor), boxes_(list(source.tensors[tensor])) {}

  std::optional<std::vector<SourcePart>> covering(const Box& wanted) const {
    return cover(boxes_, wanted);
  }

  // Where `box`, which lies inside `part`, is in the source's local tensors.
  Region region(const SourcePart& part, Box box) const {
    const auto& [shard, piece] = pieces_[part.source];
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
  Planner(const Manifest& source, const Manifest& target, ErrorCollector& errors)
      : source_(source),
        target_(target),
        errors_(errors),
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
      plan_pair(from, to, first);
    }
  }

  CopyPlan take() { return std::move(plan_); }

 private:
  static constexpr int kNone = -1;

  // How many copies and zeros the plan had at some moment.
  struct PlanSize {
    size_t copies;
    size_t zeros;
  };

  PlanSize plan_size() const { return {plan_.copies.size(), plan_.zeros.size()}; }

  // Tensors with the same specs need the same copies. So only the first pair with these two specs
  // is planned, and later pairs repeat its copies under their own ids. Any error was reported for
  // the first pair.
  void fill(int from, int to) {
    const auto [entry, is_new] =
        planned_.try_emplace({source_.tensors.spec_id(from), target_.tensors.spec_id(to)});
    auto& [begin, end] = entry->second;
    if (is_new) {
      begin = plan_size();
      plan_pair(from, to, kNone);
      end = plan_size();
      return;
    }
    for (size_t i = begin.copies; i < end.copies; ++i) plan_.copies.repeat(i, from, to);
    for (size_t i = begin.zeros; i < end.zeros; ++i) {
      plan_.zeros.emplace_back(plan_.zeros[i]).tensor = to;
    }
  }

  // Plans the copies from source tensor `from` to target tensor `to`. If source tensor `first`
  // fills that target already, plans comparisons between the two sources instead.
  void plan_pair(int from, int to, int first) {
    if (!terms_agree(from, to)) return;

    const SourceBoxes available(source_, from);
    std::optional<SourceBoxes> first_available;
    if (first != kNone && has_data(source_, first)) first_available.emplace(source_, first);
    const TensorSpec& wanted = target_.tensors[to];
    for (int shard = 0; shard < std::ssize(wanted.shards); ++shard) {
      for (const Piece& piece : wanted.shards[shard].pieces) {
        auto parts = available.covering(piece.box);
        if (!parts) return report_gap(piece.box, from, to);
        if (!has_data(source_, from) || !has_data(target_, to)) continue;
        const bool zero = wanted.role.term > 0 && source_.tensors[from].role.terms == 1;
        for (SourcePart& part : *parts) {
          if (first == kNone) {
            Region region{to, shard, local_box(part.box, piece)};
            if (zero) {
              plan_.zeros.push_back(std::move(region));
            } else {
              plan_.copies.push_back({available.region(part, part.box), std::move(region)});
            }
          } else if (first_available) {
            compare(*first_available, available, part, to);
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
    errors_.add(ErrorKind::shape_mismatch, [&] {
      return quoted_path_of(target_.tree, to) + " is a partial sum of " + std::to_string(given) +
             " terms in the source, but of " + std::to_string(wanted) + " in the template";
    });
    return false;
  }

  void report_gap(const Box& wanted, int from, int to) {
    errors_.add(ErrorKind::shape_mismatch, [&] {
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

  void compare(const SourceBoxes& first, const SourceBoxes& second, const SourcePart& part,
               int to) {
    const auto of_first = first.covering(part.box);
    if (!of_first) return;  // The gap was reported when `first` was planned.
    for (const SourcePart& shared : *of_first) {
      plan_.comparisons.push_back(
          {first.region(shared, shared.box), second.region(part, shared.box), to});
    }
  }

  const Manifest& source_;
  const Manifest& target_;
  ErrorCollector& errors_;
  std::vector<int> first_source_;  // For each target tensor, the source that fills it.
  std::set<std::pair<int, int>> compared_;
  // For each pair of spec ids, the stretch of the plan that its first pair of tensors added.
  std::map<std::pair<int, int>, std::pair<PlanSize, PlanSize>> planned_;
  CopyPlan plan_;
};

}  // namespace

Copy Copies::operator[](size_t i) const {
  Copy copy = pattern(i);
  copy.from.tensor = source(i);
  copy.to.tensor = target(i);
  return copy;
}

ViewList Copies::views_of(const Views& views, Region Copy::* side) const {
  std::vector<PartAppender> appenders;
  appenders.reserve(patterns_.size());
  for (const Copy& copy : patterns_) appenders.emplace_back((copy.*side).box);
  ViewList parts;
  parts.reserve(size());
  for (const auto& [source, target, pattern] : entries_) {
    const int tensor = side == &Copy::from ? source : target;
    appenders[pattern].append(views.shards,
                              views.position(tensor, (patterns_[pattern].*side).shard), parts);
  }
  return parts;
}

void Copies::push_back(Copy copy) {
  entries_.push_back({copy.from.tensor, copy.to.tensor, static_cast<int>(patterns_.size())});
  patterns_.push_back(std::move(copy));
}

CopyPlan plan_copies(const Manifest& source, const Manifest& target,
                     const std::vector<Pairing>& pairings, ErrorCollector& errors) {
  Planner planner(source, target, errors);
  for (const Pairing& pairing : pairings) planner.add(pairing.source->id, pairing.target);
  return planner.take();
}

CopyPlan plan_identical_copy(const Manifest& target) {
  CopyPlan plan;
  plan.copies.reserve(target.tensors.size());
  // For each spec, the stretch of the plan that its first tensor added.
  std::vector<std::optional<std::pair<size_t, size_t>>> planned(target.tensors.distinct_count());
  for (int tensor = 0; tensor < std::ssize(target.tensors); ++tensor) {
    plan.filled.push_back(tensor);
    auto& stretch = planned[target.tensors.spec_id(tensor)];
    if (stretch) {
      for (size_t i = stretch->first; i < stretch->second; ++i)
        plan.copies.repeat(i, tensor, tensor);
      continue;
    }
    const size_t begin = plan.copies.size();
    const TensorSpec& spec = target.tensors[tensor];
    for (int shard = 0; shard < std::ssize(spec.shards); ++shard) {
      if (spec.device.is_meta() || volume(spec.shards[shard].size) == 0) continue;
      const Region region{tensor, shard, whole(spec.shards[shard].size)};
      plan.copies.push_back({region, region});
    }
    stretch = {begin, plan.copies.size()};
  }
  return plan;
}

std::string tie_conflict_message(const Manifest& source, const Comparison& comparison, int rank) {
  return quoted_path_of(source.tree, comparison.first.tensor) + " and " +
         quoted_path_of(source.tree, comparison.second.tensor) +
         " differ in the source, but are one tied tensor in the template of rank " +
         std::to_string(rank);
}

}  // namespace shardproof::detail
