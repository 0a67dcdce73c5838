#include "checkpoint_tools/pairing.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "checkpoint_tools/survey.h"
#include "values/errors.h"

namespace harness {
namespace {

class Matcher {
 public:
  using Label = std::optional<std::string>;

  Matcher(const Side& first, const Side& second) : sides_{&first, &second} {}

  void pair(const Part* first, const Part* second) {
    partners_[first] = second;
    partners_[second] = first;
  }

  // Pairs the parts that are still single and have the same label, if no other has that label.
  void pair_by(const std::function<Label(const Part&)>& label_of) {
    std::map<std::string, std::vector<const Part*>> labelled[2];
    for (const int side : {0, 1}) {
      for (const Part& part : sides_[side]->parts) {
        if (partners_.contains(&part)) continue;
        if (const Label label = label_of(part)) labelled[side][*label].push_back(&part);
      }
    }
    for (const auto& [label, parts] : labelled[0]) {
      const std::vector<const Part*>& others = labelled[1][label];
      if (parts.size() == 1 && others.size() == 1) pair(parts[0], others[0]);
    }
  }

  std::vector<PartPair> pairs() {
    std::vector<PartPair> result;
    result.reserve(sides_[0]->parts.size());
    for (const Part& part : sides_[0]->parts) result.push_back({{&part, partners_[&part]}});
    for (const Part& part : sides_[1]->parts) {
      if (!partners_.contains(&part)) result.push_back({{nullptr, &part}});
    }
    return result;
  }

 private:
  const Side* sides_[2];
  std::map<const Part*, const Part*> partners_;
};

bool is_one_file(const Side& side) {
  return !std::filesystem::is_directory(side.path);
}

// Whether it is one checkpoint with no side files, as a converter writes it.
bool is_bare(const Side& side) {
  return std::ranges::count_if(side.parts, &Part::is_checkpoint) == 1 &&
         std::ranges::count(side.parts, Part::Kind::json, &Part::kind) == 0;
}

// Returns what a single file is compared with. It is null if the side has only damage to report.
const Part* counterpart(const Side& side, const Side& other) {
  if (std::ranges::none_of(side.parts, &Part::is_checkpoint)) return nullptr;
  for (const Part& part : side.parts) {
    if (part.is_checkpoint() && is_one_file(other) && part.name == other.parts[0].name)
      return &part;
  }
  if (const Part* main = main_checkpoint(side.parts)) return main;
  throw UsageError(several_checkpoints(side.path, side.parts));
}

std::string name_without_format(const Part& part) {
  if (!part.weights.empty()) return part.directory + part.weights;
  return part.kind == Part::Kind::dcp && !part.name.ends_with(".ckpt")
             ? part.name
             : std::filesystem::path(part.name).replace_extension().string();
}

}  // namespace

std::vector<PartPair> pair_parts(const Side& first, const Side& second) {
  using Label = Matcher::Label;
  Matcher matcher(first, second);
  const bool has_file = is_one_file(first) || is_one_file(second);
  if (has_file) {
    const Part* a = counterpart(first, second);
    const Part* b = counterpart(second, first);
    if (a && b) matcher.pair(a, b);
  } else {
    matcher.pair_by([](const Part& part) -> Label {
      if (part.kind == Part::Kind::damaged) return std::nullopt;
      const int kind = part.is_checkpoint() ? 0 : static_cast<int>(part.kind);
      return std::to_string(kind) + part.name;
    });
    matcher.pair_by(
        [](const Part& part) { return part.is_main ? Label(part.directory) : Label(); });
    matcher.pair_by([](const Part& part) {
      return part.is_checkpoint() ? Label(name_without_format(part)) : Label();
    });
    const Part* mains[] = {main_checkpoint(first.parts), main_checkpoint(second.parts)};
    matcher.pair_by([&](const Part& part) {
      return (&part == mains[0] || &part == mains[1]) && part.directory.empty() ? Label("")
                                                                                : Label();
    });
  }
  std::vector<PartPair> pairs = matcher.pairs();
  const bool has_bare_side = is_bare(first) || is_bare(second);
  for (PartPair& pair : pairs) {
    if (pair.parts[0] && pair.parts[1]) continue;
    pair.is_beside = has_file || (has_bare_side && !pair.any().is_checkpoint());
  }
  return pairs;
}

}  // namespace harness
