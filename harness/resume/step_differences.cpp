#include "resume/step_differences.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "resume/alignment.h"
#include "values/text.h"

namespace harness::resume {
namespace {

using StatePart = StepDifference::Part;

StatePart part_of(std::string_view key) {
  if (key.starts_with(kWeightKeys)) return StatePart::weights;
  return key.starts_with(kSettingKeys) ? StatePart::settings : StatePart::optimizer_state;
}

// Says which other recorded value the found one equals, if any.
std::string origin_of_value(const StepDifference& difference, const TrainingSteps& recorded,
                            int step) {
  const auto holds_value = [&](const StepReport& report) {
    const StateItem* item =
        find_item(difference.part == StatePart::buffers ? report.first_buffers : report.before,
                  difference.found->key);
    return item != nullptr && item->has_value_of(*difference.found);
  };
  const std::vector<StepReport>& own = recorded.by_rank.at(difference.rank);
  const auto earlier = std::ranges::find_if(own, holds_value);
  if (earlier == own.begin()) return " (the value that a new run begins with)";
  if (earlier != own.end()) {
    return fmt::format(" (its value after step {})",
                       recorded.shown_step(static_cast<int>(earlier - own.begin())));
  }
  for (const auto& [rank, steps] : recorded.by_rank) {
    if (step < std::ssize(steps) && holds_value(steps[step]))
      return fmt::format(" (the value of rank {})", rank);
  }
  return "";
}

std::string what_differs(const StepDifference& difference) {
  const StateItem& expected = *difference.expected;
  if (difference.found == nullptr) return "missing";
  if (difference.found->text == expected.text) return "differs";
  return fmt::format("expected {}, found {}", expected.text, difference.found->text);
}

std::string likely_cause(const StepDifference& difference, bool is_restored_state) {
  if (difference.found == nullptr) return ": the optimizer started fresh";
  if (difference.part == StatePart::settings) {
    if (!difference.expected->key.ends_with("lr")) return ": this hyperparameter was not restored";
    return fmt::format(": the learning{} scheduler was not restored, or was saved before its step",
                       is_restored_state ? " rate or its" : "-rate");
  }
  return difference.part == StatePart::buffers && is_restored_state
             ? ": the buffers were not restored"
             : "";
}

}  // namespace

size_t find_differences(const StepReport& expected, const StepReport& found,
                        std::vector<StepDifference>& differences) {
  size_t compared = 0;
  for (const StateItem& item : expected.before) {
    const StateItem* other = find_item(found.before, item.key);
    const StatePart part = part_of(item.key);
    if (item.text == kDisagreement || (other == nullptr && part != StatePart::optimizer_state))
      continue;
    ++compared;
    if (other == nullptr || !other->has_value_of(item))
      differences.push_back({part, expected.rank, &item, other});
  }
  for (const StateItem& item : expected.first_buffers) {
    const StateItem* other = find_item(found.first_buffers, item.key);
    if (other == nullptr || item.text == kDisagreement) continue;
    ++compared;
    const StateItem* last = find_item(expected.last_buffers, item.key);
    const StateItem* other_last = find_item(found.last_buffers, item.key);
    if (!other->has_value_of(item) &&
        (last == nullptr || other_last == nullptr || !last->has_value_of(*other_last))) {
      differences.push_back({StatePart::buffers, expected.rank, &item, other});
    }
  }
  return compared;
}

std::string show_step_ranks(const std::vector<int>& ranks) {
  const std::set<int> distinct(ranks.begin(), ranks.end());
  return distinct.contains(kAllRanks) ? "all ranks"
                                      : show_ranks({distinct.begin(), distinct.end()});
}

std::vector<std::string> describe_differences(const std::vector<StepDifference>& differences,
                                              const TrainingSteps& recorded, int step,
                                              bool is_restored_state) {
  std::map<StatePart, std::vector<const StepDifference*>> by_part;
  for (const StepDifference& each : differences) by_part[each.part].push_back(&each);
  std::vector<std::string> lines;
  for (const auto& [part, alike] : by_part) {
    const StepDifference& first = *alike.front();
    std::vector<int> ranks;
    std::set<std::string_view> keys;
    for (const StepDifference* each : alike) {
      keys.insert(each->expected->key);
      if (each->expected->key == first.expected->key) ranks.push_back(each->rank);
    }
    const std::vector<StepReport>& steps = recorded.by_rank.at(first.rank);
    lines.push_back(fmt::format(
        "{}  {}  {}{}{}{}", show_step_ranks(ranks),
        shown_key(first.expected->key, steps[std::min<size_t>(step, steps.size() - 1)]),
        what_differs(first), first.found == nullptr ? "" : origin_of_value(first, recorded, step),
        keys.size() > 1 ? fmt::format(", with {} more like it", keys.size() - 1) : "",
        likely_cause(first, is_restored_state)));
  }
  return lines;
}

}  // namespace harness::resume
