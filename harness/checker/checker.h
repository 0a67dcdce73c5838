// Compares what a rank reports with what the model says that it holds.
#pragma once

#include "checker/memory_check.h"
#include "checker/report.h"
#include "model/world.h"

namespace harness {

// One for each rank and case: it remembers where the rank's tensors lie.
class Checker {
 public:
  // `own_gpu` is the device that the model calls "cuda".
  Checker(const World& world, int rank, std::string own_gpu)
      : world_(world), rank_(rank), own_gpu_(std::move(own_gpu)) {}

  // Carries on from `other`, in a fork of its world.
  Checker(const World& world, const Checker& other)
      : world_(world), rank_(other.rank_), own_gpu_(other.own_gpu_), memory_(other.memory_) {}

  // Checks every state that is not retired, `result` first. `step` is null before the first step.
  // Every wrong leaf gets a finding, and the first few of them an explanation.
  std::vector<Finding> check(const Report& report, const std::string& result, const Step* step);

 private:
  const World& world_;
  int rank_;
  std::string own_gpu_;
  MemoryCheck memory_;
};

}  // namespace harness
