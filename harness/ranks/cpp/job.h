// A scenario's training job (docs/training.md), on LibTorch's modules and optimizers.
#pragma once

#include <memory>

#include "protocol/channel.h"
#include "shardproof/group.h"
#include "shardproof/state.h"

namespace harness {

// Training is always data-parallel. Under FSDP only the state is sharded, as it is taken.
class Job {
 public:
  virtual ~Job() = default;

  virtual void train(int64_t steps) = 0;
  virtual void backward() = 0;
  virtual void freeze(const std::string& parameter) = 0;
  virtual void attach_scheduler() = 0;

  virtual shardproof::State state() const = 0;          // In the job's own memory.
  virtual shardproof::State copy_of_state() const = 0;  // Without ties.

  // The whole state, or this rank's part.
  virtual void set_state(const shardproof::State& state) = 0;
};

// From the request of the verb `job`. Throws NotImplemented on a device that cannot compute.
std::unique_ptr<Job> make_job(const Json& request, const shardproof::Group& group,
                              at::Device device);

}  // namespace harness
