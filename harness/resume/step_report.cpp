#include "resume/step_report.h"

#include <algorithm>
#include <mutex>
#include <nlohmann/json.hpp>
#include <ranges>
#include <unordered_set>

namespace harness::resume {
namespace {

std::string_view interned(const std::string& text) {
  static std::mutex mutex;
  static std::unordered_set<std::string> texts;
  const std::scoped_lock lock(mutex);
  return *texts.insert(text).first;
}

StateItems parse_items(const nlohmann::json& items) {
  StateItems parsed;
  parsed.reserve(items.size());
  for (const auto& [key, value] : items.items()) {
    parsed.push_back({interned(key), interned(value.at(0)), interned(value.at(2)), value.at(1)});
  }
  return parsed;
}

// Replaces each qualifier, "{Class ...}", with nothing or with "Class:".
std::string without_qualifiers(std::string_view key, bool keeps_class) {
  std::string text(key);
  const size_t open = text.find('{');
  const size_t close = text.find('}', open);
  if (close == std::string::npos) return text;
  const std::string kind = text.substr(open + 1, text.find(' ', open) - open - 1);
  return text.replace(open, close - open + 1, keeps_class ? kind + ":" : "");
}

}  // namespace

const StateItem* find_item(const StateItems& items, std::string_view key) {
  const auto found = std::ranges::lower_bound(items, key, {}, &StateItem::key);
  return found != items.end() && found->key == key ? &*found : nullptr;
}

const StepReport& TrainingSteps::add(std::string_view json) {
  const auto fields = nlohmann::json::parse(json);
  if (fields.contains("error")) {
    throw std::runtime_error("the watcher could not read the program's state:\n" +
                             fields["error"].get<std::string>());
  }
  StepReport report{.rank = fields.at("rank"),
                    .ranks = fields.at("ranks"),
                    .optimizer = interned(fields.at("optimizer")),
                    .before = parse_items(fields.at("before")),
                    .after = parse_items(fields.at("after")),
                    .first_buffers = parse_items(fields.at("first_buffers")),
                    .last_buffers = parse_items(fields.at("last_buffers")),
                    .copies = fields.at("copies"),
                    .inputs = fields.at("inputs"),
                    .is_training = fields.at("is_training"),
                    .is_half_precision = fields.at("is_half_precision")};
  for (const auto& [name, state] : fields.at("generators").items()) {
    report.generators[interned(name)] = state;
  }
  // They come as text, because JSON has no infinity.
  for (const auto& norm : fields.at("gradient_norms")) {
    report.gradient_norms.push_back(std::strtod(norm.get<std::string>().c_str(), nullptr));
  }
  versions = fields.at("versions");
  std::vector<StepReport>& steps = by_rank[report.rank];
  return steps.emplace_back(std::move(report));
}

int TrainingSteps::taken_by(int rank) const {
  return by_rank.contains(rank) ? static_cast<int>(by_rank.at(rank).size()) : 0;
}

int TrainingSteps::fewest_taken() const {
  int fewest = most_taken();
  for (const auto& [rank, steps] : by_rank) fewest = std::min(fewest, taken_by(rank));
  return fewest;
}

int TrainingSteps::most_taken() const {
  int most = 0;
  for (const auto& [rank, steps] : by_rank) most = std::max(most, taken_by(rank));
  return most;
}

int TrainingSteps::ranks() const {
  return by_rank.empty() ? 0 : by_rank.begin()->second.front().ranks;
}

int TrainingSteps::shown_step(int steps) const {
  if (by_rank.empty()) return steps;
  const std::vector<StepReport>& all = by_rank.begin()->second;
  const int known = std::min(steps, static_cast<int>(all.size()));
  return steps - known +
         static_cast<int>(std::ranges::count(all.begin(), all.begin() + known,
                                             all.front().optimizer, &StepReport::optimizer));
}

std::string shown_key(std::string_view key, const StepReport& step) {
  const std::string plain = without_qualifiers(key, false);
  return without_qualifiers(key, std::ranges::any_of(step.before, [&](const StateItem& other) {
                              return other.key != key &&
                                     without_qualifiers(other.key, false) == plain;
                            }));
}

}  // namespace harness::resume
