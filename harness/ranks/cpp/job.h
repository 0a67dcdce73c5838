// The training job that a scenario can declare (docs/training.md), built from LibTorch's modules
// and optimizers.
#pragma once

#include <memory>

#include "protocol/channel.h"
#include "shardproof/group.h"
#include "shardproof/state.h"

namespace harness {

// One rank's part of a job: a small model, its optimizer and an optional learning-rate scheduler.
// Training is always data-parallel. Under FSDP, each rank still holds the whole model, and only the
// state that it returns is sharded.
class Job {
 public:
  virtual ~Job() = default;

  // These perform the scenario steps of the same names. `train` and `backward` communicate, so
  // every member must call them.
  virtual void train(int64_t steps) = 0;
  virtual void backward() = 0;
  virtual void freeze(const std::string& parameter) = 0;
  virtual void attach_scheduler() = 0;

  // Returns the job's state. Its tensors share memory with the job, and so change with it.
  virtual shardproof::State state() const = 0;

  // Returns an independent copy of the state, in which no tensors are tied.
  virtual shardproof::State copy_of_state() const = 0;

  // Restores the job from `state`, which may be the whole state or this rank's part. Under FSDP,
  // every member must call it.
  virtual void set_state(const shardproof::State& state) = 0;
};

// Builds a job from the protocol's `job` request. Throws NotImplemented if `device` is a stand-in,
// which cannot train.
std::unique_ptr<Job> make_job(const Json& request, const shardproof::Group& group,
                              at::Device device);

}  // namespace harness
