// Compares the elements of two tensors of one shape, bit for bit or within a tolerance.
#pragma once

#include <optional>
#include <string>

#include "checkpoint_tools/checkpoint.h"
#include "checkpoint_tools/tools.h"

namespace harness {

// As torch.isclose decides it, with NaN equal to NaN.
bool is_close(double first, double second, const Tolerance& tolerance);

class TensorComparison {
 public:
  TensorComparison(std::optional<Tolerance> tolerance, Progress& progress)
      : tolerance_(tolerance), progress_(progress) {}

  // Whether `run` takes them. Only with a tolerance may their dtypes differ.
  bool can_compare(const Leaf& first, const Leaf& second) const;

  // Describes how they differ, or returns an empty string. Throws shardproof::Error.
  std::string run(const Leaf& first, const Leaf& second);

 private:
  std::optional<Tolerance> tolerance_;
  Progress& progress_;
  std::string windows_[2];
};

}  // namespace harness
