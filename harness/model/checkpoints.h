// What the model says is on disk. The model knows no file format: to it, a checkpoint is the state
// that was saved.
#pragma once

#include <map>

#include "model/effect.h"
#include "model/per_rank.h"

namespace harness {

// One thing that a checkpoint's folder may hold.
struct CheckpointVersion {
  VersionId id;
  std::shared_ptr<const SavedStates> state;  // Null for the version "no checkpoint yet".

  // Set by a `corrupt` step, to the error that a load of the damaged index or data must raise.
  std::optional<Refusal> damaged_index;
  std::optional<Refusal> damaged_data;
};

// An async save that has started and that no wait step has finished yet.
struct SaveInFlight {
  std::string checkpoint;
  CheckpointVersion version;
  Refusals refusals;  // If there is one, the save must raise it by its wait step at the latest.
};

struct Checkpoints {
  // The versions that each checkpoint may hold, by name and oldest first. An interrupted save
  // leaves several, until a load shows which one is on disk.
  std::map<std::string, std::vector<CheckpointVersion>> versions;
  std::vector<SaveInFlight> in_flight;  // Oldest first. No two write the same checkpoint.
};

// Maps the step of each load of an interrupted checkpoint to the step whose save it finds
// (VersionId::saved_at).
using LoadedVersions = std::map<int, int>;

}  // namespace harness
