// Comparing the checkpoints that a resumed run writes with those of the recorded run.
#pragma once

#include "checkpoint_tools/folder_digests.h"

namespace harness::resume {

// Reads the checkpoints under `folder`, and keeps only the items that a sound resume repeats:
// tensors, and the counters of PyTorch's schedulers and gradient scaler. Times and the states of
// generators are left out.
//
// `is_all_there_is` is for a program whose steps cannot be seen. Then all numbers are kept, also
// those in JSON files, and each file of another kind becomes one item.
FolderDigests digest_files(const std::filesystem::path& folder, const PathFilter& wanted,
                           bool is_all_there_is);

struct ItemMismatch {
  std::string checkpoint;
  ItemDigest expected;
  std::string found;  // Its digest, or empty if it is missing.

  // Whether this could be a measurement of the run, such as a duration, and no part of its state.
  bool may_be_measurement() const;
  std::string describe() const;
};

struct CheckpointComparison {
  size_t equal_items = 0;
  std::vector<ItemMismatch> mismatches;
  std::vector<FileRemark> damaged;
};

// Adds to `comparison`. Checkpoints may have unique names, so `expected` is matched by any of
// `found` with the same items. Failing that, it is compared with the one under its own name, or
// else with the most similar. `is_counterpart` says which paths may be blamed.
void compare_checkpoint(const CheckpointDigest& expected, const FolderDigests& found,
                        const PathFilter& is_counterpart, CheckpointComparison& comparison);

}  // namespace harness::resume
