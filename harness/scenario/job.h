// A training job as a scenario declares it. Every job trains the same small network, which
// docs/training.md describes.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "scenario/scenario_error.h"
#include "values/shape.h"

namespace harness {

// One parameter of the network.
struct JobParameter {
  std::string name;
  Shape shape;
  size_t group = 0;     // The index of its parameter group in the optimizer.
  bool is_used = true;  // Whether the loss depends on it.
};

inline constexpr size_t kParameterGroups = 2;

// The lowest learning rate allowed. Below it, rounding may swallow a whole update.
inline constexpr double kLeastRate = 1e-4;

// The lowest decay factor allowed. Below it, training would soon stand still.
inline constexpr double kLeastGamma = 0.5;

// The second name of the first parameter, in a job with tied weights.
inline constexpr const char* kTiedName = "head.weight";

// The name of the network's one buffer.
inline constexpr const char* kBufferName = "center";

// Returns the network's parameters, in the optimizer's order.
const std::vector<JobParameter>& job_parameters();
const Shape& job_buffer_shape();

// A [job.NAME] table.
struct DeclaredJob {
  enum class Optimizer { adamw, adam, sgd };
  enum class Parallel { ddp, zero, fsdp1, fsdp2 };

  static constexpr std::array<const char*, 3> kOptimizers = {"adamw", "adam", "sgd"};
  static constexpr std::array<const char*, 4> kParallel = {"ddp", "zero", "fsdp1", "fsdp2"};

  std::string name;
  Location where;
  Optimizer optimizer = Optimizer::adamw;
  Parallel parallel = Parallel::ddp;
  std::vector<double> lr = {0.01, 0.02};     // The learning rate of each parameter group.
  double gamma = 0.9;                        // The schedule is initial_lr * gamma ** step.
  bool scheduler = true;                     // Whether the job starts with a scheduler.
  bool tied = true;                          // Whether the first parameter also goes by kTiedName.
  std::set<std::string> frozen = {"spare"};  // The parameters that require no gradient.
  std::optional<int64_t> seed;               // Jobs with the same seed start with the same weights.

  bool is_sharded() const { return parallel == Parallel::fsdp1 || parallel == Parallel::fsdp2; }
};

struct TomlValue;

// Parses a [job.NAME] table. Throws ScenarioError.
DeclaredJob parse_job(const TomlValue& table);

// Parses a parameter's name, and maps kTiedName to the parameter's first name. Throws
// ScenarioError.
std::string parse_parameter(const TomlValue& value);

}  // namespace harness
