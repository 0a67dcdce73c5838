// What the model says is on disk. It knows no file format: a checkpoint is the state that was
// saved.
#pragma once

#include <map>

#include "model/effect.h"
#include "model/state.h"

namespace harness {

struct CheckpointVersion {
  VersionId id;
  std::shared_ptr<const State> state;  // Null where there is no checkpoint.
  std::optional<Refusal> damaged_index;
  std::optional<Refusal> damaged_data;
};

struct SaveInFlight {
  std::string checkpoint;
  CheckpointVersion version;
  Refusals refusals;  // Due by the wait step at the latest.
};

struct Checkpoints {
  // By name, oldest first. There are several from an interrupted save until a load shows which.
  std::map<std::string, std::vector<CheckpointVersion>> versions;
  std::vector<SaveInFlight> in_flight;  // Oldest first, each to another checkpoint.
};

// For each load of an interrupted checkpoint, by step: the step whose save it finds.
using Discoveries = std::map<int, int>;

}  // namespace harness
