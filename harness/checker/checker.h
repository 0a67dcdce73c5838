// Compares what a rank reports with what the model says that it must hold.
#pragma once

#include "checker/memory_check.h"
#include "checker/report.h"
#include "model/model.h"

namespace harness {

// Use one Checker for each rank and case. It remembers where the rank's tensors lie in memory, so
// that it notices when one moves between steps. The model must outlive it.
class Checker {
 public:
  // `own_gpu` is the rank's real name for the device that the model calls "cuda".
  Checker(const Model& model, int rank, std::string own_gpu)
      : model_(model), rank_(rank), own_gpu_(std::move(own_gpu)) {}

  // Continues from what `other` remembers. `model` must be a fork of the model that `other` uses.
  Checker(const Model& model, const Checker& other)
      : model_(model), rank_(other.rank_), own_gpu_(other.own_gpu_), memory_(other.memory_) {}

  // Checks every state of the rank that is not retired, starting with the one named `result`.
  // `step` is the step just taken, or null before the first step. Every wrong leaf gets a finding,
  // and the first few findings also say where the wrong value came from.
  std::vector<Finding> check(const Report& report, const std::string& result, const Step* step);

 private:
  const Model& model_;
  int rank_;
  std::string own_gpu_;
  MemoryCheck memory_;
};

}  // namespace harness
