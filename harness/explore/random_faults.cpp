#include "explore/random_faults.h"

#include <fmt/format.h>

namespace harness {
namespace {

std::string step_text(const char* op, const std::string& keys = "") {
  return fmt::format("[[step]]\nop = '{}'\n{}", op, keys);
}

// Returns the `fault` key of a save.
std::string random_fault(Rng& rng, const Topology& topology, const std::string& action) {
  const int rank = rng.pick(topology.members);
  const char* at = action == "short_write" ? "write" : rng.pick({"write", "fsync", "any", "any"});
  const int64_t nth = rng.percent(50) ? 1 : 1 + rng.below(at == std::string("any") ? 6 : 2);
  return fmt::format("fault = {{ rank = {}, action = '{}', at = '{}', nth = {}{} }}\n", rank,
                     action, at, nth, action == "delay" ? ", ms = 50" : "");
}

// Returns a save, with the steps that run beside it if it is async.
std::string random_save(Rng& rng, const std::string& state, const std::string& fault) {
  const std::string keys = fmt::format("from = '{}'\ncheckpoint = 'ckpt'\n{}", state, fault);
  if (rng.percent(40)) return step_text("save", keys);
  std::string text = step_text("save", keys + "async = true\n");
  if (rng.percent(25))
    text += step_text("local", fmt::format("from = '{}'\ninto = 'own'\n", state));
  if (rng.percent(70)) text += step_text("mutate", fmt::format("state = '{}'\n", state));
  return text + step_text("wait");
}

}  // namespace

std::string ordinary_states(Rng& rng, const Topology& topology) {
  const char* layout = topology.mesh.size() > 1 ? "replicate, shard(0)" : "shard(0)";
  std::string text;
  for (const char* state : {"a", "b"}) {
    text += fmt::format("state.{}.step = 100\n", state);
    for (int64_t i = 0, count = 1 + rng.below(3); i < count; ++i) {
      const int64_t rows = 1 + rng.below(rng.percent(20) ? 5000 : 9);
      text += fmt::format("state.{}.w{} = {{ tensor = [{}, 3], layout = '{}' }}\n", state, i, rows,
                          rng.percent(70) ? layout : "none");
    }
  }
  return text;
}

std::string random_fault_steps(Rng& rng, const Topology& topology) {
  const std::string state = rng.pick({"a", "b"});
  const std::string mutate = step_text("mutate", fmt::format("state = '{}'\n", state));
  const std::string action = rng.pick({"", "", "", "", "damage", "damage", "kill", "kill",
                                       "power_cut", "enospc", "eio", "short_write", "delay"});
  const bool has_fault = !action.empty() && action != "damage";
  std::string text;
  if (rng.percent(50)) text += random_save(rng, state, "") + mutate;
  text += random_save(rng, state, has_fault ? random_fault(rng, topology, action) : "");
  if (action == "kill" || action == "power_cut") text += step_text("restart");
  if (action == "damage") {
    const char* how = rng.pick({"flip_bit", "truncate", "delete"});
    const char* file = rng.pick({"data", "data", "index"});
    text += step_text("corrupt",
                      fmt::format("checkpoint = 'ckpt'\nhow = '{}'\nfile = '{}'\n", how, file));
  } else if (has_fault && rng.percent(40)) {
    text += mutate + random_save(rng, state, "");  // A later save must get past what is left.
  }
  text += step_text("blank", fmt::format("from = '{}'\ninto = 'resumed'\n", state));
  return text + step_text("load", "checkpoint = 'ckpt'\ninto = 'resumed'\n");
}

}  // namespace harness
