#include "explore/random_scenario.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "explore/draft.h"
#include "explore/random_faults.h"
#include "explore/random_state.h"
#include "values/text.h"

namespace harness {
namespace {

constexpr int kAttemptsPerStep = 8;

// Between them, these match all of a random state, some of its keys, and some of its lists' items.
const std::vector<std::string> kPerRankPatterns = {"*",  "*/*", "*/*/*", "*0",
                                                   "*1", "*/1", "*a*",   "w"};

Topology random_topology(Rng& rng) {
  Topology topology{.ranks = rng.pick({1, 2, 2, 2, 3, 3, 4, 4, 4, 4})};
  topology.members.resize(topology.ranks);
  std::iota(topology.members.begin(), topology.members.end(), 0);
  if (topology.ranks > 2 && rng.percent(20)) {
    rng.shuffle(topology.members);
    topology.members.pop_back();
    if (rng.percent(70)) std::ranges::sort(topology.members);
  }
  const auto count = std::ssize(topology.members);
  topology.mesh = count == 4 && rng.percent(60) ? Shape{2, 2}
                  : rng.percent(8)              ? rng.pick({Shape{1, count}, Shape{count, 1}})
                                                : Shape{count};
  return topology;
}

// Some of the members, as the keys `members` and `mesh` would give them.
Topology random_submesh(Rng& rng, Topology topology) {
  rng.shuffle(topology.members);
  topology.members.resize(1 + rng.below(std::ssize(topology.members)));
  if (rng.percent(85)) std::ranges::sort(topology.members);
  const auto count = std::ssize(topology.members);
  topology.mesh = count == 4 && rng.percent(50) ? Shape{2, 2} : Shape{count};
  return topology;
}

std::string rank_list(const std::vector<int>& ranks) {
  return show(Shape(ranks.begin(), ranks.end()));
}

std::string submesh_keys(const Topology& submesh, const std::string& prefix = "") {
  return fmt::format("{0}members = {1}\n{0}mesh = {2}\n", prefix, rank_list(submesh.members),
                     show(submesh.mesh));
}

// Proposes random steps as TOML text. It makes little effort to keep them valid, and leaves most
// senseless steps for the model to reject. Call `accept` to keep the latest proposal, so that later
// steps can use the state that it makes.
class StepWriter {
 public:
  StepWriter(Rng& rng, const Topology& topology) : rng_(rng), topology_(topology) {}

  std::string propose() {
    text_.clear();
    fresh_ = "s" + std::to_string(names_.size());
    const int64_t kind = rng_.below(1000);
    if (kind < 130) {
      blank();
    } else if (kind < 220) {
      add("op", kind < 195 ? "mutate" : "drop");
      add("state", existing());
    } else if (kind < 360) {
      start("gather", fresh_);
      if (rng_.percent(30)) text_ += fmt::format("to = [{}]\n", member());
      if (rng_.percent(20)) text_ += "cpu_offload = true\n";
    } else if (kind < 450) {
      start(kind < 400 ? "local" : "consolidate", fresh_);
      if (kind >= 400) text_ += fmt::format("to = {}\n", member());
    } else if (kind < 640) {
      transfer(kind < 550);
    } else if (kind < 730) {
      reshard();
    } else if (kind < 997) {
      checkpoint(!has_saved_ || kind < 785);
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
  std::string existing() { return rng_.pick(names_); }
  std::string destination() { return rng_.percent(60) ? existing() : fresh_; }
  int member() { return rng_.pick(topology_.members); }

  void blank() {
    start("blank", fresh_);
    const bool moves = rng_.percent(20);
    const Topology holders = moves ? random_submesh(rng_, topology_) : topology_;
    if (moves) text_ += submesh_keys(holders);
    if (rng_.percent(moves ? 80 : 40)) {
      add("layout", rng_.percent(30) ? "none" : random_layout(rng_, holders.mesh, 1, true));
    }
    if (rng_.percent(25)) add("device", rng_.pick({"meta", "meta", "cpu"}));
    if (rng_.percent(30)) add("memory", random_memory(rng_));
    if (rng_.percent(8)) add("dtype", random_dtype(rng_));
  }

  void transfer(bool is_send) {
    const std::string into = destination();
    start(is_send ? "send" : "broadcast", into);
    const int src = member();
    const int dst = member();
    if (is_send && rng_.percent(15)) {
      text_ += fmt::format("src = [{0}, {1}]\ndst = [{1}, {0}]\n", src, dst);
    } else {
      text_ += fmt::format("src = {}\n", src) + (is_send ? fmt::format("dst = {}\n", dst) : "");
    }
    if (into != fresh_) return;
    if (is_send && rng_.percent(40)) add("like", existing());
    if (rng_.percent(20)) add("map_location", rng_.pick({"cpu", "meta"}));
  }

  void reshard() {
    start("reshard", existing());
    for (const char* side : {"src", "dst"}) {
      if (rng_.percent(20)) {
        text_ += fmt::format("{} = {}\n", side, rank_list(random_submesh(rng_, topology_).members));
      }
    }
    if (rng_.percent(20)) text_ += fmt::format("replicas_from = {}\n", member());
    if (rng_.percent(15)) text_ += "strict = false\n";
    if (rng_.percent(15)) text_ += "cast = true\n";
  }

  void checkpoint(bool is_save) {
    add("op", is_save ? "save" : "load");
    add("checkpoint", "ckpt");
    add(is_save ? "from" : "into", is_save ? existing() : destination());
    if (is_save && rng_.percent(20)) text_ += fmt::format("replicas_from = {}\n", member());
    if (is_save && rng_.percent(30)) add("keep_per_rank", rng_.pick(kPerRankPatterns));
    if (!is_save && rng_.percent(15)) text_ += "strict = false\n";
    if (!is_save && rng_.percent(15)) text_ += "cast = true\n";
  }

  Rng& rng_;
  const Topology& topology_;
  std::vector<std::string> names_ = {"a", "b"};
  std::string fresh_;
  std::string text_;
  bool has_saved_ = false;
};

std::string top_level_keys(const Topology& topology) {
  std::string text =
      fmt::format("description = 'A random scenario.'\nranks = {}\ntimeout = 10\n", topology.ranks);
  if (std::ssize(topology.members) < topology.ranks) {
    text += "members = " + rank_list(topology.members) + "\n";
  }
  if (topology.mesh.size() > 1) text += "mesh = " + show(topology.mesh) + "\n";
  return text;
}

// Declares the states "a" and "b". With `on_submeshes`, each lives on some of the members.
std::string random_states(Rng& rng, const Topology& topology, bool on_submeshes = false) {
  const uint64_t tree_seed = rng.next();
  std::string text;
  for (const auto& [name, percent_sharded] : {std::pair("a", on_submeshes ? 85 : 45), {"b", 85}}) {
    const Topology holders = on_submeshes ? random_submesh(rng, topology) : topology;
    if (on_submeshes) text += submesh_keys(holders, fmt::format("submesh.{}.", name));
    const bool sharded = rng.percent(percent_sharded);
    text += fmt::format("state.{} = {}\n", name, random_state(tree_seed, rng, holders, sharded));
  }
  return text;
}

// Returns nothing if the steps do not fit the states, or if the model refuses one of them.
std::optional<TomlValue> attempt_with_faults(Rng& rng, const std::string& name,
                                             const ModelSettings& settings) {
  const Topology topology = random_topology(rng);
  std::string text = top_level_keys(topology);
  // A subject that fails on odd states would otherwise seldom get as far as the fault.
  text += rng.percent(30) ? random_states(rng, topology) : ordinary_states(rng, topology);
  text += random_fault_steps(rng, topology);
  auto document = complete_draft(parse_toml(text), name, settings);
  const auto is_refused = [](const TomlValue& step) {
    const TomlValue* expect = step.find("expect");
    return expect != nullptr && expect->find("error") != nullptr;
  };
  if (document && std::ranges::any_of(document->find("step")->items, is_refused))
    return std::nullopt;
  return document;
}

// Builds a scenario one step at a time. Returns nothing if no acceptable first step is found.
std::optional<TomlValue> attempt(Rng& rng, const std::string& name, const ModelSettings& settings) {
  const Topology topology = random_topology(rng);
  const bool on_submeshes = topology.ranks > 1 && rng.percent(12);
  std::string text = top_level_keys(topology) + random_states(rng, topology, on_submeshes);
  StepWriter steps(rng, topology);
  std::optional<TomlValue> document;
  for (int64_t wanted = 2 + rng.below(7); wanted > 0; --wanted) {
    for (int tried = 0; tried < kAttemptsPerStep; ++tried) {
      const std::string longer = text + steps.propose();
      auto completed = complete_draft(parse_toml(longer), name, settings);
      // Most random steps are ones that the model refuses, so three in four of those are discarded.
      if (!completed ||
          (completed->find("step")->items.back().find("expect") != nullptr && rng.percent(75))) {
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

TomlValue random_scenario(const std::string& name, uint64_t number, const ModelSettings& settings,
                          bool with_faults) {
  Rng rng(mix(mix(settings.seed), std::to_string(number)));
  while (true) {
    if (auto document = (with_faults ? attempt_with_faults : attempt)(rng, name, settings))
      return std::move(*document);
  }
}

}  // namespace harness
