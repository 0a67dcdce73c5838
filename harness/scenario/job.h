// A training job as a scenario declares it. docs/training.md describes the network that all share.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "scenario/scenario_error.h"
#include "values/shape.h"

namespace harness {

struct JobParameter {
  std::string name;
  Shape shape;
  size_t group = 0;     // Of the optimizer's.
  bool is_used = true;  // By the loss.
};

inline constexpr size_t kParameterGroups = 2;
inline constexpr double kLeastRate = 1e-4;  // Below it, rounding may swallow a whole update.
inline constexpr const char* kTiedName = "head.weight";  // Another name for the first parameter.
inline constexpr const char* kBufferName = "center";

// In the optimizer's order.
const std::vector<JobParameter>& job_parameters();
const Shape& job_buffer_shape();

struct DeclaredJob {
  enum class Optimizer { adamw, adam, sgd };
  enum class Parallel { ddp, zero, fsdp1, fsdp2 };

  static constexpr std::array<const char*, 3> kOptimizers = {"adamw", "adam", "sgd"};
  static constexpr std::array<const char*, 4> kParallel = {"ddp", "zero", "fsdp1", "fsdp2"};

  std::string name;
  Location where;
  Optimizer optimizer = Optimizer::adamw;
  Parallel parallel = Parallel::ddp;
  std::vector<double> lr = {0.01, 0.02};
  double gamma = 0.9;
  bool scheduler = true;
  bool tied = true;  // Whether the first parameter also goes by kTiedName.
  std::set<std::string> frozen = {"spare"};
  std::optional<int64_t> seed;

  bool is_sharded() const { return parallel == Parallel::fsdp1 || parallel == Parallel::fsdp2; }
};

struct TomlValue;

// Both throw ScenarioError.
DeclaredJob parse_job(const TomlValue& table);
std::string parse_parameter(const TomlValue& value);  // Its first name, if it is tied.

}  // namespace harness
