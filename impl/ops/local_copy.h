// Carries out a copy plan whose source is in the rank's own memory, as when the source of a
// broadcast fills its own template. It also writes the plan's zeros.
#pragma once

#include "ops/backups.h"
#include "plan/copy_plan.h"
#include "tensor/memory.h"

namespace shardproof::detail {

// The source and the target may share memory in any way: the target gets the values that the source
// had before `run`.
class LocalCopy {
 public:
  // Allocates backups for those parts of the source that the copies would overwrite. The memory of
  // both sets of views must outlive this object.
  LocalCopy(const Views& source, const Views& target, const CopyPlan& plan);

  void run() const;

 private:
  ViewList to_;
  ViewList from_;
  ViewList zeros_;
  Backups backups_;
};

}  // namespace shardproof::detail
