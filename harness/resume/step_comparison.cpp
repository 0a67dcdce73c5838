#include "resume/step_comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace harness::resume {
namespace {

using ComparedPart = StepDifference::Part;

// With other ranks, only the first steps are needed: one for each optimizer.
constexpr int kMergedSteps = kStepsToAlign + 8;

// A job may scale its learning rate with its ranks, or with their square root.
bool is_rate_scaled(const StepDifference& difference, double ranks_ratio) {
  if (difference.part != ComparedPart::settings || !difference.expected->key.ends_with("lr"))
    return false;
  const auto number = [](const StateItem* item) {
    return std::strtod(std::string(item->text).c_str(), nullptr);
  };
  const double ratio = number(difference.found) / number(difference.expected);
  return ranks_ratio != 1 && (std::abs(ratio / ranks_ratio - 1) < 1e-6 ||
                              std::abs(ratio * ratio / ranks_ratio - 1) < 1e-6);
}

bool draws_at_every_step(const std::vector<StepReport>& steps, std::string_view generator) {
  const auto state = [&](const StepReport& step) {
    return step.generators.contains(generator) ? step.generators.at(generator) : 0;
  };
  std::optional<uint64_t> last;
  size_t draws = 0;
  for (const StepReport& step : steps) {
    if (step.optimizer != steps.front().optimizer) continue;
    if (last == state(step)) return false;
    last = state(step);
    ++draws;
  }
  return draws > 1;
}

std::string cause_of(const char* when, const std::vector<StepDifference>& differences) {
  std::set<int> parts;
  for (const StepDifference& each : differences) parts.insert(static_cast<int>(each.part));
  std::string cause = when;
  for (const int part : parts) cause += " " + std::to_string(part);
  return cause;
}

}  // namespace

StepComparison::StepComparison(const TrainingSteps& recorded, const TrainingSteps& resumed,
                               const Alignment& alignment)
    : alignment_(alignment),
      merged_recorded_(
          merge_ranks(recorded, alignment.has_other_layout ? recorded.most_taken() : 0)),
      merged_resumed_(merge_ranks(resumed, alignment.has_other_layout ? kMergedSteps : 0)),
      recorded_(alignment.has_other_layout ? merged_recorded_ : recorded),
      resumed_(alignment.has_other_layout ? merged_resumed_ : resumed) {}

int StepComparison::steps() const {
  return std::max(0, std::min(recorded_.fewest_taken() - alignment_.step,
                              resumed_.fewest_taken() - alignment_.skipped));
}

std::vector<StepComparison::Pair> StepComparison::pairs(int index) const {
  std::vector<Pair> pairs;
  for (const auto& [rank, reports] : recorded_.by_rank) {
    if (index < steps() && resumed_.by_rank.contains(rank)) {
      pairs.push_back({reports[alignment_.step + index],
                       resumed_.by_rank.at(rank)[alignment_.skipped + index]});
    }
  }
  return pairs;
}

std::vector<StepDifference> StepComparison::differences_before(int index, size_t* values) const {
  std::vector<StepDifference> differences;
  for (const auto& [expected, found] : pairs(index)) {
    const size_t compared = find_differences(expected, found, differences);
    if (values != nullptr) *values += compared;
  }
  return differences;
}

std::vector<int> StepComparison::ranks_with_other_result(int index) const {
  std::vector<int> ranks;
  for (const Pair& pair : pairs(index)) {
    if (std::ranges::any_of(pair.expected.after, [&](const StateItem& item) {
          const StateItem* other = find_item(pair.found.after, item.key);
          return other == nullptr || !other->has_value_of(item);
        })) {
      ranks.push_back(pair.expected.rank);
    }
  }
  return ranks;
}

std::optional<int> StepComparison::first_other_result() const {
  for (int index = 0; index < steps() && !alignment_.has_other_layout; ++index) {
    if (!ranks_with_other_result(index).empty()) return index;
  }
  return std::nullopt;
}

// A copy that changes at every step is a moving average. Others, such as one of the best weights,
// need not be restored.
std::optional<Divergence> StepComparison::in_copies() const {
  std::vector<int> ranks;
  for (const auto& [expected, found] : pairs(0)) {
    const std::vector<StepReport>& all = recorded_.by_rank.at(expected.rank);
    for (size_t copy = 0; copy < expected.copies.size() && all.size() > 3; ++copy) {
      const auto stays = [&](const StepReport& one, const StepReport& next) {
        return copy >= std::min(one.copies.size(), next.copies.size()) ||
               one.copies[copy] == next.copies[copy];
      };
      if (std::adjacent_find(all.begin() + 1, all.end(), stays) == all.end() &&
          !found.copies.empty() && std::ranges::count(found.copies, expected.copies[copy]) == 0) {
        ranks.push_back(expected.rank);
      }
    }
  }
  if (ranks.empty()) return std::nullopt;
  return Divergence{
      "copy",
      {show_step_ranks(ranks) + "  a copy of the model that changes at every step differs: the "
                                "moving average (EMA) was not restored"}};
}

std::optional<Divergence> StepComparison::in_restored_state(size_t& values) const {
  std::vector<StepDifference> differences = differences_before(0, &values);
  std::set<std::string_view> optimizers;
  for (int index = 0; index < steps(); ++index) {
    const std::vector<Pair> all = pairs(index);
    if (all.empty() || !optimizers.insert(all.front().expected.optimizer).second || index == 0)
      continue;
    std::ranges::copy_if(
        differences_before(index), std::back_inserter(differences),
        [](const StepDifference& each) { return each.part == ComparedPart::optimizer_state; });
  }
  std::erase_if(differences, [&](const StepDifference& each) {
    return is_rate_scaled(each, static_cast<double>(resumed_.ranks()) / recorded_.ranks());
  });
  const std::string resumed =
      fmt::format("resumed at step {}", recorded_.shown_step(alignment_.step));
  if (differences.empty()) {
    auto divergence = in_copies();
    if (divergence)
      divergence->lines.insert(divergence->lines.begin(), resumed + "; the weights are right");
    return divergence;
  }
  const bool has_weights =
      std::ranges::count(differences, ComparedPart::weights, &StepDifference::part) == 0;
  Divergence divergence{cause_of("restored", differences),
                        describe_differences(differences, recorded_, alignment_.step, true)};
  divergence.lines.insert(
      divergence.lines.begin(),
      resumed + (has_weights ? "; the weights are right" : ", but not with all of its weights"));
  if (const auto index = first_other_result(); index && has_weights) {
    divergence.lines.push_back(
        fmt::format("the weights first differ after step {}", shown(*index)));
  }
  return divergence;
}

// Only the last forward pass of a step is sure to be in both runs.
std::optional<Divergence> StepComparison::in_inputs(int index) const {
  std::vector<int> ranks;
  std::string origin;
  for (const Pair& pair : pairs(index)) {
    const std::vector<uint64_t>& inputs = pair.found.inputs;
    if (pair.expected.inputs.empty() || inputs.empty() ||
        pair.expected.inputs.back() == inputs.back())
      continue;
    ranks.push_back(pair.expected.rank);
    const std::vector<StepReport>& all = recorded_.by_rank.at(pair.expected.rank);
    const auto same = std::ranges::find_if(all, [&](const StepReport& step) {
      return !step.inputs.empty() && step.inputs.back() == inputs.back();
    });
    if (same != all.end() && origin.empty()) {
      origin = fmt::format(" (they are those of step {})",
                           recorded_.shown_step(static_cast<int>(same - all.begin()) + 1));
    }
  }
  if (ranks.empty()) return std::nullopt;
  return Divergence{
      "inputs",
      {fmt::format(
          "{}  the model's inputs at step {} differ{}: the position in the data{} was not restored",
          show_step_ranks(ranks), shown(index), origin,
          origin.empty() ? ", or its random order," : "")}};
}

// An unseeded generator differs in every run, so only those count that the steps draw from.
std::optional<Divergence> StepComparison::in_generators(int index, bool counts_torch) const {
  std::map<std::string_view, std::vector<int>> ranks;
  for (const auto& [expected, found] : pairs(index)) {
    for (const auto& [name, state] : expected.generators) {
      if (found.generators.contains(name) && found.generators.at(name) != state &&
          ((counts_torch && name == "torch's") ||
           draws_at_every_step(recorded_.by_rank.at(expected.rank), name))) {
        ranks[name].push_back(expected.rank);
      }
    }
  }
  if (ranks.empty()) return std::nullopt;
  Divergence divergence{"generator"};
  for (const auto& [name, each] : ranks) {
    divergence.lines.push_back(
        fmt::format("{}  {} random generator differs at step {}: its state (RNG) was not restored",
                    show_step_ranks(each), name, shown(index)));
  }
  return divergence;
}

// Says why step `index` has another result, although it began with the right state.
Divergence StepComparison::explain(int index) const {
  std::optional<Divergence> inputs = in_inputs(index);
  const std::optional<Divergence> generators = in_generators(index, true);
  if (inputs && generators) {
    inputs->lines.insert(inputs->lines.end(), generators->lines.begin(), generators->lines.end());
  }
  if (inputs || generators) return inputs ? *inputs : *generators;
  for (const auto& [expected, found] : pairs(index)) {
    if (expected.is_training == found.is_training) continue;
    return {"mode",
            {fmt::format("rank {}  the model is in {} mode at step {}, unlike in the recorded run",
                         expected.rank, found.is_training ? "train" : "eval", shown(index))}};
  }
  return {"unexplained",
          {fmt::format("step {} began with the right state, inputs and global generators, so "
                       "something else that it "
                       "uses was not restored: a counter, accumulated gradients, a generator of "
                       "the program's own",
                       shown(index))}};
}

std::optional<Divergence> StepComparison::in_later_steps() const {
  for (int index = 0; index < steps(); ++index) {
    const std::vector<StepDifference> differences = differences_before(index);
    if (differences.empty() && ranks_with_other_result(index).empty()) continue;
    // A wrong batch changes buffers too, and is the better explanation.
    const bool is_explained =
        differences.empty() ||
        (in_inputs(index) && differences.front().part == ComparedPart::buffers);
    Divergence divergence = is_explained
                                ? explain(index)
                                : Divergence{cause_of("later", differences),
                                             describe_differences(differences, recorded_,
                                                                  alignment_.step + index, false)};
    if (!is_explained)
      divergence.lines.insert(divergence.lines.begin(),
                              fmt::format("before step {}:", shown(index)));
    if (const auto first = first_other_result()) {
      divergence.lines.push_back(
          fmt::format("the weights first differ after step {}", shown(*first)));
    }
    return divergence;
  }
  return std::nullopt;
}

std::optional<Divergence> StepComparison::in_repeatable_parts(const StepComparison* second) const {
  for (int index = 0; index < steps(); ++index) {
    const std::vector<Pair> ours = pairs(index);
    const std::vector<Pair> theirs = second == nullptr ? ours : second->pairs(index);
    if (theirs.size() != ours.size()) break;
    std::vector<StepDifference> settings = differences_before(index);
    std::erase_if(settings, [&](const StepDifference& each) {
      return each.part != ComparedPart::settings ||
             std::ranges::none_of(theirs, [&](const Pair& pair) {
               const StateItem* other = find_item(pair.found.before, each.found->key);
               return other != nullptr && other->has_value_of(*each.found);
             });
    });
    if (!settings.empty()) {
      Divergence divergence{
          cause_of("later", settings),
          describe_differences(settings, recorded_, alignment_.step + index, false)};
      divergence.lines.insert(divergence.lines.begin(),
                              fmt::format("before step {}:", shown(index)));
      return divergence;
    }
    const bool repeats_inputs = std::ranges::equal(
        ours, theirs,
        [](const Pair& one, const Pair& other) { return one.found.inputs == other.found.inputs; });
    if (in_inputs(index) && (repeats_inputs || in_generators(index, true))) return explain(index);
    if (auto generators = in_generators(index, false)) return generators;
  }
  return std::nullopt;
}

bool StepComparison::computes_the_same_as(const StepComparison& second) const {
  for (int index = 0; index < std::min(steps(), second.steps()); ++index) {
    if (!std::ranges::equal(pairs(index), second.pairs(index),
                            [](const Pair& one, const Pair& other) {
                              const auto same = [](const StateItem& a, const StateItem& b) {
                                return a.has_value_of(b);
                              };
                              return std::ranges::equal(one.found.after, other.found.after, same);
                            })) {
      return false;
    }
  }
  return true;
}

bool StepComparison::differs_by_rounding() const {
  const bool differs_at_once =
      !ranks_with_other_result(0).empty() || !differences_before(1).empty();
  return differs_at_once && std::ranges::all_of(pairs(0), [](const Pair& pair) {
           const std::vector<double>& norms = pair.expected.gradient_norms;
           if (norms.empty() || pair.expected.inputs != pair.found.inputs) return false;
           const double limit =
               (pair.expected.is_half_precision ? 1e-2 : 1e-6) * std::ranges::max(norms);
           return norms != pair.found.gradient_norms &&
                  std::ranges::equal(
                      norms, pair.found.gradient_norms,
                      [&](double one, double other) { return std::abs(one - other) <= limit; });
         });
}

}  // namespace harness::resume
