#include "resume/alignment.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace harness::resume {
namespace {

StateItems merge_items(const std::vector<const StateItems*>& ranks) {
  struct Merged {
    std::map<std::string_view, StateItem> shards;
    bool disagrees = false;
  };
  std::map<std::string_view, Merged> by_key;
  for (const StateItems* items : ranks) {
    for (const StateItem& item : *items) {
      Merged& merged = by_key[item.key];
      if (!merged.shards.try_emplace(item.shard, item).first->second.has_value_of(item)) {
        merged.disagrees = true;
      }
    }
  }
  StateItems whole;
  for (const auto& [key, merged] : by_key) {
    StateItem& item = whole.emplace_back(
        key, merged.disagrees ? kDisagreement : merged.shards.begin()->second.text);
    for (const auto& [shard, part] : merged.shards) item.digest += part.digest;
  }
  return whole;
}

bool has_other_shards(const TrainingSteps& recorded, const TrainingSteps& resumed) {
  if (recorded.ranks() != resumed.ranks()) return true;
  return std::ranges::any_of(resumed.by_rank, [&](const auto& rank) {
    return recorded.by_rank.contains(rank.first) &&
           std::ranges::any_of(rank.second.front().before, [&](const StateItem& item) {
             const StateItem* other =
                 find_item(recorded.by_rank.at(rank.first).front().before, item.key);
             return other != nullptr && other->shard != item.shard;
           });
  });
}

// How well a resumed step fits a recorded one. Values that a new run has too prove no restore.
struct Fit {
  size_t restored_weights = 0;
  size_t restored_state = 0;
  size_t same_optimizer = 0;
  size_t equal = 0;
  size_t common_weights = 0;

  auto rank() const { return std::tuple(same_optimizer, restored_weights, restored_state, equal); }
};

// Returns each item's value at its first appearance in the steps.
std::map<std::string_view, const StateItem*> first_weights(const std::vector<StepReport>& steps) {
  std::map<std::string_view, const StateItem*> first;
  std::set<std::string_view> optimizers;
  for (const StepReport& step : steps) {
    if (!optimizers.insert(step.optimizer).second) continue;
    for (const StateItem& item : step.before) first.try_emplace(item.key, &item);
  }
  return first;
}

// Returns the fit of resumed step `index` to each recorded step, and to the state after the last.
std::vector<Fit> fits_of(const TrainingSteps& recorded, const TrainingSteps& resumed,
                         size_t index) {
  std::vector<Fit> fits(recorded.most_taken() + 1);
  for (const auto& [rank, steps] : recorded.by_rank) {
    if (resumed.taken_by(rank) <= static_cast<int>(index)) continue;
    const StepReport& found = resumed.by_rank.at(rank)[index];
    const auto first = first_weights(steps);
    for (size_t i = 0; i <= steps.size(); ++i) {
      const bool is_end = i == steps.size();
      const StepReport& step = steps[is_end ? i - 1 : i];
      Fit& fit = fits[i];
      fit.same_optimizer += is_end || step.optimizer == found.optimizer ? 1 : 0;
      fit.equal += !is_end && step.inputs == found.inputs ? 1 : 0;
      for (const StateItem& item : is_end ? step.after : step.before) {
        const StateItem* other = find_item(found.before, item.key);
        const bool is_weight = item.key.starts_with(kWeightKeys);
        if (other == nullptr || item.text == kDisagreement) continue;
        fit.common_weights += is_weight ? 1 : 0;
        if (!other->has_value_of(item)) continue;
        ++fit.equal;
        const auto initial = first.find(item.key);
        if (initial != first.end() && initial->second->has_value_of(item)) continue;
        if (is_weight) ++fit.restored_weights;
        if (!is_weight && item.is_tensor() && item.digest != 0) ++fit.restored_state;
      }
    }
  }
  return fits;
}

// Returns the recorded step that fits best, or 0 if nothing has been restored.
int best_step(const std::vector<Fit>& fits) {
  int best = 0;
  for (int i = 1; i < static_cast<int>(fits.size()); ++i) {
    const bool has_restored = fits[i].restored_weights + fits[i].restored_state > 0;
    if (has_restored && (best == 0 || fits[i].rank() > fits[best].rank())) best = i;
  }
  return best;
}

bool any_weight_differs(const StateItems& one, const StateItems& other) {
  return std::ranges::any_of(one, [&](const StateItem& item) {
    const StateItem* found = find_item(other, item.key);
    return item.key.starts_with(kWeightKeys) && found != nullptr && !found->has_value_of(item);
  });
}

std::optional<Alignment> align_alike(const TrainingSteps& recorded, const TrainingSteps& resumed) {
  const std::vector<Fit> fits = fits_of(recorded, resumed, 0);
  if (std::ranges::max(fits, {}, &Fit::common_weights).common_weights == 0) return std::nullopt;
  if (const int step = best_step(fits); step > 0) return Alignment{step};
  const std::vector<StepReport>& steps = resumed.by_rank.begin()->second;
  for (int i = 1; i < std::min(resumed.fewest_taken(), kStepsToAlign); ++i) {
    if (!any_weight_differs(steps[i - 1].after, steps[i].before)) continue;
    if (const int step = best_step(fits_of(recorded, resumed, i)); step > i)
      return Alignment{step, i};
  }
  return Alignment{.has_new_weights = any_weight_differs(
                       recorded.by_rank.begin()->second.front().before, steps.front().before)};
}

}  // namespace

TrainingSteps merge_ranks(const TrainingSteps& ranks, int steps) {
  TrainingSteps merged;
  for (int i = 0; i < std::min(steps, ranks.fewest_taken()); ++i) {
    const auto merge = [&](StateItems StepReport::* member) {
      std::vector<const StateItems*> items;
      items.reserve(ranks.by_rank.size());
      for (const auto& [rank, reports] : ranks.by_rank) items.push_back(&(reports[i].*member));
      return merge_items(items);
    };
    merged.by_rank[kAllRanks].push_back({.rank = kAllRanks,
                                         .ranks = ranks.ranks(),
                                         .optimizer = ranks.by_rank.begin()->second[i].optimizer,
                                         .before = merge(&StepReport::before),
                                         .after = merge(&StepReport::after),
                                         .first_buffers = merge(&StepReport::first_buffers),
                                         .last_buffers = merge(&StepReport::last_buffers)});
  }
  return merged;
}

std::optional<Alignment> align(const TrainingSteps& recorded, const TrainingSteps& resumed) {
  if (!has_other_shards(recorded, resumed)) return align_alike(recorded, resumed);
  auto alignment = align_alike(merge_ranks(recorded, recorded.most_taken()),
                               merge_ranks(resumed, kStepsToAlign));
  if (alignment) alignment->has_other_layout = true;
  return alignment;
}

}  // namespace harness::resume
