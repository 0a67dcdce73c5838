// What the model knows of a training job: all but the bytes of trained values.
#pragma once

#include <map>
#include <set>

#include "model/state.h"
#include "model/topology.h"

namespace harness {

struct Job {
  using Tensors = std::map<std::string, ContentPtr>;

  struct Schedule {
    int64_t epoch = 0;
    std::vector<double> base_lrs;
  };

  const DeclaredJob* declared = nullptr;
  Tensors model;                         // The parameters and the buffer.
  std::map<std::string, Tensors> optim;  // By parameter, for those that have optimizer state.
  std::vector<double> lr;                // By group.
  std::vector<double> initial_lr;        // Empty until a scheduler has been attached.
  std::optional<Schedule> schedule;
  int64_t position = 0;      // In the data.
  int64_t dropout_seed = 0;  // The state of the job's generator: see next_dropout_seed.
  std::set<std::string> frozen;

  // What an optimizer that has never stepped shows for each parameter. Any values will do.
  std::map<std::string, Tensors> unstepped;
  int spoilt_by = 0;  // The step that failed and left the job undefined, or 0.
};

// Each step draws its dropout from the seed, and then replaces that.
inline int64_t next_dropout_seed(int64_t seed) {
  return seed * 48'271 % INT32_MAX;
}

// The optimizer's tensors for one parameter, other than its `step`.
std::vector<std::string> moment_names(const DeclaredJob& job);
bool counts_steps(const DeclaredJob& job);

// Under ZeRO, the position among the members of the rank that keeps each parameter's moments.
std::map<std::string, int> zero_owners(size_t members);

Node parameter_groups(const Job& job);

// The job's state with whole tensors, and what `rank` holds of it. `device` is the run's.
State whole_state(const Job& job);
State rank_state(const Job& job, const Topology& topology, int rank, const std::string& device);

// Gives the job the values of a whole state. Throws ScenarioError, which calls that state `what`,
// if it is not a state of such a job.
void restore(Job& job, const State& state, const std::string& what, Location where);

}  // namespace harness
