// The part of a fill plan that a rank carries out by itself, from a source in its own memory.
#pragma once

#include <utility>
#include <vector>

#include "plan/copy_plan.h"
#include "tensor/memory.h"

namespace shardproof::detail {

// The source and the target may share memory in any way: the target gets the values that the source
// had before `run`.
class LocalFill {
 public:
  // Allocates room for those parts of the source that the fill would overwrite.
  LocalFill(const Views& source, const Views& target, const FillPlan& plan);

  void run() const;

 private:
  struct Step {
    View to;
    View from;
  };

  void protect_overwritten_sources();

  std::vector<Buffer> buffers_;
  std::vector<Step> backups_;
  std::vector<Step> copies_;
  std::vector<View> zeros_;
};

}  // namespace shardproof::detail
