// The writing half of save_async: writes a rank's data file on a thread of its own.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "checkpoint/commit.h"
#include "tensor/memory.h"

namespace shardproof::detail {

// The records that a rank is to write, with a copy of their data, so that the state is free to
// change.
struct Snapshot {
  struct Record {
    TreeSpec value;
    std::vector<View> tensors;  // They point into `memory`.
  };

  std::vector<Record> records;
  Buffer memory;
};

class BackgroundWrite {
 public:
  // Starts the thread. On the leader, the rank that will commit, the thread first begins the
  // transaction.
  BackgroundWrite(std::shared_ptr<Transaction> transaction, int rank, bool is_leader,
                  Snapshot snapshot);

  // Unless `finish` has joined the thread, tells it to stop and remove the file, and waits at most
  // a second. A thread that is stuck in the operating system is detached, and cleans up when it
  // can.
  ~BackgroundWrite();

  // Waits until the records are durable, and returns their locations. Throws what the thread failed
  // with, or Error (timeout) if it makes no progress for `stall_timeout`.
  std::vector<Location> finish(std::chrono::milliseconds stall_timeout);

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace shardproof::detail
