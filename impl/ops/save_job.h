// The collective steps of a save, from agreeing on a plan to the commit. It sees
// tensors only as views, so this header is free of LibTorch.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "checkpoint/save_rounds.h"
#include "storage/folder.h"
#include "transport/transport.h"

namespace shardproof::detail {

// A planned save. Either every rank calls `run`, or every rank calls `start` and later `finish`.
class SaveJob {
 public:
  virtual ~SaveJob() = default;

  // Writes and commits.
  virtual void run() = 0;

  // Copies what this rank is to write, and leaves the writing to a thread. The state's memory is
  // not needed afterwards.
  virtual void start() = 0;

  // Waits for that thread, and commits. The transport must have the save's ranks.
  virtual void finish(Transport& transport) = 0;
};

// Makes the ranks agree on what is to be written, and throws any refusal, without touching the
// folder. `call` is the public function's name. `describe` must return this rank's manifest, and
// fill `own` with the memory of its tensors. `window_chunks` is as in checkpoint/index_stream.h.
std::unique_ptr<SaveJob> plan_save_job(Transport& transport, const std::string& call,
                                       const Folder& folder, const SaveRequest& request,
                                       const Views& own,
                                       const std::function<const Manifest&()>& describe,
                                       int64_t window_chunks);

}  // namespace shardproof::detail
