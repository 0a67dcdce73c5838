// What differs between the optimizers: their options, and what they keep for each parameter.
#pragma once

#include <torch/optim/optimizer.h>

#include "training/dict_reader.h"

namespace shardproof::detail {

class OptimizerKind {
 public:
  using Options = torch::optim::OptimizerOptions;
  using Moments = torch::optim::OptimizerParamState;

  virtual ~OptimizerKind() = default;

  // With every key that PyTorch 2.14 has, since its load insists on them all.
  virtual Dict describe(const Options& options) const = 0;
  virtual Dict describe(const Moments& moments) const = 0;

  // Zeros that act as no state at all, or null if there are none such.
  virtual std::unique_ptr<Moments> unstepped(const Options& options,
                                             const at::Tensor& parameter) const = 0;

  // These throw Error. The moments are copies, or null if the entry has none.
  virtual std::unique_ptr<Options> read_options(Entries& group) const = 0;
  virtual std::unique_ptr<Moments> read_moments(Entries& entry, const Options& options,
                                                const at::Tensor& parameter) const = 0;
};

// Throws Error (unsupported) for any optimizer but AdamW, Adam and SGD.
const OptimizerKind& kind_of(const torch::optim::Optimizer& optimizer, const char* operation);

}  // namespace shardproof::detail
