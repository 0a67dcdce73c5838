// Writes a rank's data file on a thread of its own.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "checkpoint/commit.h"
#include "tensor/memory.h"

namespace shardproof::detail {

// Records, with their own copy of the data.
struct Snapshot {
  struct Record {
    Outline value;
    std::vector<View> tensors;  // Into `memory`.
  };

  std::vector<Record> records;
  Buffer memory;
};

class BackgroundWrite {
 public:
  // The leader's thread begins the transaction before it writes.
  BackgroundWrite(std::shared_ptr<Transaction> transaction, int rank, bool is_leader,
                  Snapshot snapshot);

  // Unless `finish` has returned, has the thread stop and remove the file. A thread that is stuck
  // in the operating system is left to do so when it can.
  ~BackgroundWrite();

  // Returns the records' locations once they are durable. Throws what the thread failed with, or
  // Error (timeout) once it has made no progress for that long.
  std::vector<Location> finish(std::chrono::milliseconds patience);

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace shardproof::detail
