// Converts each supported LibTorch optimizer's options and per-parameter state to the dicts of
// PyTorch's state_dict, and back.
#pragma once

#include <torch/optim/optimizer.h>

#include <memory>

#include "training/dict_reader.h"

namespace shardproof::detail {

class OptimizerAdapter {
 public:
  using Options = torch::optim::OptimizerOptions;
  using Moments = torch::optim::OptimizerParamState;  // What the optimizer keeps for one parameter.

  virtual ~OptimizerAdapter() = default;

  // These return a parameter group without its `params`, and a parameter's entry under `state`.
  // They have every key that PyTorch 2.14 has, since its load insists on them all.
  virtual Dict describe(const Options& options) const = 0;
  virtual Dict describe(const Moments& moments) const = 0;

  // Returns zero moments with which the next step is the same as a first one, or null if no moments
  // would have that effect.
  virtual std::unique_ptr<Moments> initial_moments(const Options& options,
                                                   const at::Tensor& parameter) const = 0;

  // These are the inverses of `describe`, and throw Error. The moments are copies, or null if the
  // entry has none.
  virtual std::unique_ptr<Options> read_options(DictReader& group) const = 0;
  virtual std::unique_ptr<Moments> read_moments(DictReader& entry, const Options& options,
                                                const at::Tensor& parameter) const = 0;
};

// Throws Error (unsupported) for any optimizer but AdamW, Adam and SGD.
const OptimizerAdapter& adapter_for(const torch::optim::Optimizer& optimizer,
                                    const char* operation);

}  // namespace shardproof::detail
