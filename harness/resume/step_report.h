// What the watcher (python/shardproof/watcher) reports of each optimizer step of each rank.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace harness::resume {

// One tensor or number of the training state. Keys and texts repeat at every step, so they are
// stored once, for the life of the process.
struct StateItem {
  std::string_view key;    // May hold qualifiers in braces; see `shown_key`.
  std::string_view text;   // A tensor's dtype and whole shape, or the number.
  std::string_view shard;  // Says which part of the tensor this rank holds. Empty for all of it.
  uint64_t digest = 0;     // Of that part. The digests of all parts add up to that of the whole.

  bool is_tensor() const { return text.ends_with(']'); }
  bool has_value_of(const StateItem& other) const {
    return digest == other.digest && text == other.text;
  }
};

using StateItems = std::vector<StateItem>;  // Sorted by key.

// Returns the item with that key, or null.
const StateItem* find_item(const StateItems& items, std::string_view key);

inline constexpr std::string_view kWeightKeys = "model/";
inline constexpr std::string_view kOptimizerStateKeys = "optimizer/state/";
inline constexpr std::string_view kSettingKeys = "optimizer/param_groups/";

struct StepReport {
  int rank = 0;
  int ranks = 1;
  std::string_view optimizer;  // The same for each step of one optimizer.

  StateItems before;  // Parameters, optimizer state and hyperparameters, as the step found them.
  StateItems after;   // The optimizer's parameters, as the step left them.

  // The buffers at the first and at the last forward pass of the step. One of the two can differ
  // in a sound program, as when it saves between two passes or tries out a model before the load.
  StateItems first_buffers;
  StateItems last_buffers;

  std::vector<uint64_t> copies;  // A digest of each untrained copy of the model, such as an EMA.
  std::vector<uint64_t> inputs;  // A digest of the inputs of each forward pass.
  std::map<std::string_view, uint64_t> generators;  // By owner, as in "NumPy's", after the step.
  bool is_training = true;                          // False if a model ran in eval mode.

  // Only on more than two ranks, where the order of a sum changes its rounding.
  std::vector<double> gradient_norms;
  bool is_half_precision = false;
};

// The steps of one start of a program.
struct TrainingSteps {
  std::map<int, std::vector<StepReport>> by_rank;
  std::map<std::string, std::string> versions;

  // Parses a report and appends it to its rank's. Throws std::runtime_error if the watcher failed.
  const StepReport& add(std::string_view json);

  int taken_by(int rank) const;
  int fewest_taken() const;  // Among the ranks that have taken any.
  int most_taken() const;
  int ranks() const;  // The size of the job, or 0 if no step was taken.

  // Returns the number that the user gives to the state after `steps` steps. With several
  // optimizers, only the steps of the first count.
  int shown_step(int steps) const;
};

// Removes the qualifiers from a key of `step`. If another key would then read the same, it keeps
// the class of the model, as in "model/Critic:0.weight".
std::string shown_key(std::string_view key, const StepReport& step);

}  // namespace harness::resume
