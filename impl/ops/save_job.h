// The collective steps of a save, from exchanging the ranks' manifests to the commit. It sees
// tensors only as views, so this header is free of LibTorch.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan/manifest.h"
#include "storage/folder.h"
#include "transport/transport.h"

namespace shardproof::detail {

struct SaveRequest {
  std::string call;  // The public function's name.
  std::optional<int> replicas_from;
  bool old_key_rule = false;
  // The patterns by which each rank has set its per-rank leaves apart (plan/per_rank.h).
  std::vector<std::string> keep_per_rank;
};

// A planned save. Either every rank calls `run`, or every rank calls `start` and later `finish`.
class SaveJob {
 public:
  virtual ~SaveJob() = default;

  // Writes and commits.
  virtual void run() = 0;

  // Copies what this rank is to write, and leaves the writing to a thread. The state's memory is
  // not needed afterwards.
  virtual void start() = 0;

  // Waits for that thread, and commits.
  virtual void finish() = 0;
};

// Makes the ranks agree on what is to be written, and throws any refusal, without touching the
// folder. `describe` must return this rank's encoded manifest, and fill `own` with the memory of
// its tensors.
std::unique_ptr<SaveJob> plan_save_job(Transport& transport, const Folder& folder,
                                       const SaveRequest& request, const Views& own,
                                       const std::function<std::string()>& describe);

}  // namespace shardproof::detail
