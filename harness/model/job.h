// The model of a training job. It tracks everything about the job except the bytes that training
// computes, which trained.h covers.
#pragma once

#include <map>
#include <set>

#include "model/state.h"
#include "model/topology.h"

namespace harness {

struct Job {
  using Tensors = std::map<std::string, ContentPtr>;

  // The state of the learning-rate scheduler.
  struct Schedule {
    int64_t epoch = 0;
    std::vector<double> base_lrs;

    bool operator==(const Schedule&) const = default;
  };

  const DeclaredJob* declared = nullptr;  // Points into the Case.
  Tensors weights;                        // The parameters and the buffer, by name.
  std::map<std::string, Tensors> optim;   // By parameter, for those with optimizer state.
  std::vector<double> lr;                 // The current learning rate of each parameter group.
  std::vector<double> initial_lr;         // Empty until a scheduler has been attached.
  std::optional<Schedule> schedule;
  int64_t position = 0;      // The position in the training data. Each step adds 1.
  int64_t dropout_seed = 0;  // The state of the job's random generator. See next_dropout_seed().
  std::set<std::string> frozen;

  // The entries that an optimizer which has never stepped reports for each parameter. Their values
  // are arbitrary, so the model accepts whatever the ranks first report.
  std::map<std::string, Tensors> unstepped;
  int undefined_since = 0;  // The step that failed and left the job undefined, or 0.

  // A send changes the job on its receivers alone. This has the job as it is on each of them, by
  // global rank, for as long as the ranks differ. The fields above describe the other ranks.
  std::map<int, std::shared_ptr<const Job>> received;

  // Returns the job as it is on that rank.
  const Job& replica(int rank) const {
    const auto found = received.find(rank);
    return found == received.end() ? *this : *found->second;
  }

  bool operator==(const Job&) const = default;
};

// A training step draws its dropout from the job's seed, and then replaces the seed with this.
inline int64_t next_dropout_seed(int64_t seed) {
  return seed * 48'271 % INT32_MAX;
}

// Returns the keys of the optimizer's tensors for one parameter, other than `step`.
std::vector<std::string> moment_names(const DeclaredJob& job);

// Whether the optimizer keeps a `step` tensor for each parameter.
bool counts_steps(const DeclaredJob& job);

// Says which rank keeps each parameter's optimizer state under ZeRO. The map goes from the
// parameter's name to the rank's position among the members.
std::map<std::string, int> zero_owners(size_t members);

// Returns the `param_groups` list of the optimizer's state dict.
Node parameter_groups(const Job& job);

// Returns the job's state dict, with whole tensors on the CPU.
State whole_state(const Job& job);

// Returns the part of the job's state dict that `rank` holds. `device` is the run's device.
State rank_state(const Job& job, const Topology& topology, int rank, const std::string& device);

// Returns `state` with the keys added that only the job's state has, except those of its optimizer.
State completed_from(const Job& job, State state);

// Sets the job, on all ranks, from a state with whole tensors. Throws ScenarioError if such a job
// could not have that state. `what` names the state in the error.
void restore(Job& job, const State& state, const std::string& what, Location where);

}  // namespace harness
