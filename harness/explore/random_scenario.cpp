#include "explore/random_scenario.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "explore/draft.h"
#include "explore/random_state.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr int kAttemptsForAStep = 8;

Topology random_topology(Dice& dice) {
  Topology topology{.ranks = dice.pick({1, 2, 2, 2, 3, 3, 4, 4, 4, 4})};
  topology.members.resize(topology.ranks);
  std::iota(topology.members.begin(), topology.members.end(), 0);
  if (topology.ranks > 2 && dice.percent(20)) {
    dice.shuffle(topology.members);
    topology.members.pop_back();
    if (dice.percent(70)) std::ranges::sort(topology.members);
  }
  const auto count = std::ssize(topology.members);
  topology.mesh = count == 4 && dice.percent(60) ? Shape{2, 2}
                  : dice.percent(8)              ? dice.pick({Shape{1, count}, Shape{count, 1}})
                                                 : Shape{count};
  return topology;
}

// Proposes steps; most of those that make no sense are left to the model to reject.
class StepWriter {
 public:
  StepWriter(Dice& dice, const Topology& topology) : dice_(dice), topology_(topology) {}

  std::string propose() {
    text_.clear();
    fresh_ = "s" + std::to_string(names_.size());
    const int64_t kind = dice_.below(1000);
    if (kind < 130) {
      blank();
    } else if (kind < 220) {
      add("op", kind < 195 ? "mutate" : "drop");
      add("state", existing());
    } else if (kind < 360) {
      start("gather", fresh_);
      if (dice_.percent(30)) text_ += fmt::format("to = [{}]\n", member());
      if (dice_.percent(20)) text_ += "cpu_offload = true\n";
    } else if (kind < 450) {
      start(kind < 400 ? "local" : "consolidate", fresh_);
      if (kind >= 400) text_ += fmt::format("to = {}\n", member());
    } else if (kind < 700) {
      transfer(kind < 580);
    } else if (kind < 997) {
      checkpoint(!has_saved_ || kind < 760);
    } else {
      add("op", "restart");
    }
    return "[[step]]\n" + text_;
  }

  void accept() {
    if (text_.find(quote(fresh_)) != std::string::npos) names_.push_back(fresh_);
    has_saved_ = has_saved_ || text_.starts_with("op = \"save\"");
  }

 private:
  void add(const char* key, const std::string& value) {
    text_ += fmt::format("{} = {}\n", key, quote(value));
  }
  void start(const char* op, const std::string& into) {
    add("op", op);
    add("from", existing());
    add("into", into);
  }
  std::string existing() { return dice_.pick(names_); }
  std::string destination() { return dice_.percent(60) ? existing() : fresh_; }
  int member() { return dice_.pick(topology_.members); }

  void blank() {
    start("blank", fresh_);
    if (dice_.percent(40)) {
      add("layout", dice_.percent(30) ? "none" : random_layout(dice_, topology_.mesh, 1, true));
    }
    if (dice_.percent(25)) add("device", dice_.pick({"meta", "meta", "cpu"}));
    if (dice_.percent(30)) add("memory", random_memory(dice_));
    if (dice_.percent(8)) add("dtype", random_dtype(dice_));
  }

  void transfer(bool is_send) {
    const std::string into = destination();
    start(is_send ? "send" : "broadcast", into);
    const int src = member();
    const int dst = member();
    if (is_send && dice_.percent(15)) {
      text_ += fmt::format("src = [{0}, {1}]\ndst = [{1}, {0}]\n", src, dst);
    } else {
      text_ += fmt::format("src = {}\n", src) + (is_send ? fmt::format("dst = {}\n", dst) : "");
    }
    if (into != fresh_) return;
    if (is_send && dice_.percent(40)) add("like", existing());
    if (dice_.percent(20)) add("map_location", dice_.pick({"cpu", "meta"}));
  }

  void checkpoint(bool is_save) {
    add("op", is_save ? "save" : "load");
    add("checkpoint", "ckpt");
    add(is_save ? "from" : "into", is_save ? existing() : destination());
    if (is_save && dice_.percent(20)) text_ += fmt::format("replicas_from = {}\n", member());
    if (!is_save && dice_.percent(15)) text_ += "strict = false\n";
    if (!is_save && dice_.percent(15)) text_ += "cast = true\n";
  }

  Dice& dice_;
  const Topology& topology_;
  std::vector<std::string> names_ = {"a", "b"};
  std::string fresh_;
  std::string text_;
  bool has_saved_ = false;
};

std::optional<TomlValue> attempt(Dice& dice, const std::string& name, const Settings& settings) {
  const Topology topology = random_topology(dice);
  std::string text =
      fmt::format("description = 'A random scenario.'\nranks = {}\ntimeout = 10\n", topology.ranks);
  if (std::ssize(topology.members) < topology.ranks) {
    text += "members = " + show(Shape(topology.members.begin(), topology.members.end())) + "\n";
  }
  if (topology.mesh.size() > 1) text += "mesh = " + show(topology.mesh) + "\n";
  const uint64_t tree_seed = dice.next();
  text += "state.a = " + random_state(tree_seed, dice, topology, dice.percent(45)) + "\n";
  text += "state.b = " + random_state(tree_seed, dice, topology, dice.percent(85)) + "\n";

  StepWriter steps(dice, topology);
  std::optional<TomlValue> document;
  for (int64_t wanted = 2 + dice.below(7); wanted > 0; --wanted) {
    for (int tried = 0; tried < kAttemptsForAStep; ++tried) {
      const std::string longer = text + steps.propose();
      auto completed = complete_draft(parse_toml(longer), name, settings);
      // Left to chance, most steps would be refusals.
      if (!completed ||
          (completed->find("step")->items.back().find("expect") != nullptr && dice.percent(75))) {
        continue;
      }
      text = longer;
      document = std::move(completed);
      steps.accept();
      break;
    }
    if (!document) break;
  }
  return document;
}

}  // namespace

TomlValue random_scenario(const std::string& name, uint64_t number, const Settings& settings) {
  Dice dice(mix(mix(settings.seed), std::to_string(number)));
  while (true) {
    if (auto document = attempt(dice, name, settings)) return std::move(*document);
  }
}

}  // namespace harness
