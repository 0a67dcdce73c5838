// The model: what every rank holds, and every checkpoint, after each step of a case.
//
// It is a pure function of the case, the settings, what interrupted saves left behind and what
// training made. The supervisor runs it to validate a case, and each warden runs it again to judge
// its rank.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "model/checkpoints.h"
#include "model/history.h"
#include "model/job.h"
#include "model/trained.h"

namespace harness {

struct Settings {
  uint64_t seed = 0;
  std::string device = "cpu";
  std::shared_ptr<const TrainedValues> trained = std::make_shared<TrainedValues>();
};

// Everything here throws ScenarioError where the case makes no sense.
class World {
 public:
  using Holdings = std::map<std::string, std::shared_ptr<State>>;

  // As it is before the first step. `scenario` must outlive it.
  World(const Case& scenario, Settings settings);
  World(World&&) = default;

  // A world of its own in the same state.
  World fork() const;

  // Takes the next step. A refused call changes nothing. A load that may find several versions of
  // a checkpoint finds the one that `discoveries` names, or else the newest.
  Effect advance(const Discoveries& discoveries = {});

  int steps_taken() const { return step_; }
  const Topology& topology() const { return topology_; }
  const Holdings& holdings(int rank) const { return holdings_[rank]; }
  const History& history() const { return history_; }
  const std::string& device() const { return settings_.device; }
  const TrainedValues& trained() const { return *settings_.trained; }
  const std::map<std::string, Job>& jobs() const { return jobs_; }
  const std::string& subject() const { return subject_; }  // As the last restart spelt it.

  // Throws unless every declared state fitted the ranks at some point.
  void check_all_declared() const;

  // Moves a state, under all its names, to new memory of the warden's choosing.
  void relocate(int rank, const std::string& name);

  // Takes a state, and all that may share memory with it, out of the checks.
  void retire(int rank, const std::string& name);

  // The rest is for the operations.

  const Step& step() const { return case_.steps[step_ - 1]; }
  std::optional<int> discovery() const { return discovery_; }

  Effect no_effect(const std::string& state = "") const;
  FreshValues fresh_values(const std::string& state) { return {history_, state, step_}; }

  const State* find(int rank, const std::string& name) const;
  std::vector<int> holders(const Name& name) const;          // At least one.
  const State& structure(int rank, const Name& name) const;  // It must exist,
  const State& readable(int rank, const Name& name) const;   // and not be retired.
  void require_new(const Name& name) const;
  bool exists(const std::string& name) const;
  RankStates states_named(const Name& name) const;  // Of its holders, and readable.
  const RankStates* before_restart(
      const std::string& name) const;  // The last that it lived to see.

  Job& job(const Name& name);
  ContentPtr trained_content(const Shape& shape, uint64_t name);

  // Gives the name to a state in new memory, which has the family of `may_share_with`, if any.
  void create(int rank, const std::string& name, State state,
              const State* may_share_with = nullptr);
  void alias(int rank, const std::string& name, const std::string& existing);
  // Changes a state in place. If only `partly`, a retired state stays retired.
  void update(int rank, const std::string& name, State state, bool partly = false);
  void forget(int rank, const std::string& name) { holdings_[rank].erase(name); }
  void restart(const op::Restart& restart);

  Checkpoints checkpoints;

 private:
  World(const World&) = default;

  void declare_states();
  void allocate(State& state);

  const Case& case_;
  Settings settings_;
  Topology topology_;
  History history_;
  std::vector<Holdings> holdings_;
  std::map<std::string, ScenarioError> unfit_;  // Declared states that do not fit these ranks.
  std::set<std::string> ever_declared_;
  std::map<std::string, RankStates> before_restart_;
  std::map<std::string, Job> jobs_;
  std::map<uint64_t, ContentPtr> trained_contents_;
  std::string subject_ = "tested";
  int step_ = 0;
  std::optional<int> discovery_;
  uint64_t last_number_ = 0;  // Of allocations and families.
};

}  // namespace harness
