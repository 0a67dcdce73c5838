// The model says what every rank holds, and what every checkpoint contains, after each step of a
// case. The code under test is judged against it.
//
// The model is a pure function of the case, the settings, what interrupted saves left on disk and
// what training computed. So the supervisor can run it to validate a case, and each warden (the
// process beside a rank) can run it again to judge that rank.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "model/checkpoints.h"
#include "model/history.h"
#include "model/job.h"
#include "model/trained.h"

namespace harness {

// The model's inputs besides the case.
struct ModelSettings {
  uint64_t seed = 0;           // Decides all generated values.
  std::string device = "cpu";  // The device of tensors that name none.

  // The trained values that the ranks have reported. The owner may add to it between steps.
  std::shared_ptr<const TrainedValues> trained = std::make_shared<TrainedValues>();
};

// Methods throw ScenarioError where the case makes no sense, as when a step reads a state that does
// not exist. Every `rank` argument is a global rank.
class Model {
 public:
  using NamedStates = std::map<std::string, std::shared_ptr<State>>;

  // Creates the model as it is before the first step. `scenario` must outlive the model.
  Model(const Case& scenario, ModelSettings settings);
  Model(Model&&) = default;

  // Returns a copy that can take steps without affecting this model.
  Model fork() const;

  // Takes the next step, and returns what it asks of each rank. A refused call changes no state. A
  // load that may find several versions of a checkpoint finds the one that `loaded_versions` names,
  // or else the newest.
  Effect advance(const LoadedVersions& loaded_versions = {});

  int steps_taken() const { return step_; }
  const Topology& topology() const { return topology_; }
  const NamedStates& states_of(int rank) const { return states_[rank]; }
  const History& history() const { return history_; }
  const std::string& device() const { return settings_.device; }
  const TrainedValues& trained() const { return *settings_.trained; }
  const std::map<std::string, Job>& jobs() const { return jobs_; }

  // The subject as the latest restart named it, or "tested" if none has named one.
  const std::string& subject() const { return subject_; }

  // Call this after the last step. Throws unless every declared state fitted the ranks at some
  // point in the case.
  void check_all_declared() const;

  // Moves a state, under all its names, to new memory that the model lays out. A warden calls this
  // before it has its rank build the state again.
  void relocate(int rank, const std::string& name);

  // Marks the values of a state, and of all states that may share memory with it, as undefined. The
  // checker skips such retired states.
  void retire(int rank, const std::string& name);

  // The remaining members are for the implementations of the steps (operations.h).

  // The step that is being taken, or was taken last. advance() must have been called.
  const Step& step() const { return case_.steps[step_ - 1]; }

  // The save whose version the caller of advance() chose for this step, if it chose one.
  std::optional<int> loaded_version() const { return loaded_version_; }

  // Returns an Effect on the named state that asks nothing of any rank yet.
  Effect no_effect(const std::string& state = "") const;

  FreshValues fresh_values(const std::string& state) { return {history_, state, step_}; }

  // Returns null if the rank holds no state of that name.
  const State* find(int rank, const std::string& name) const;

  // Returns the members that hold the state. Throws if there are none.
  std::vector<int> holders(const Name& name) const;

  // Returns the state, whose values may be undefined. Throws if the rank does not hold it.
  const State& structure(int rank, const Name& name) const;

  // Like structure(), but also throws if the state is retired.
  const State& readable(int rank, const Name& name) const;

  // Throws if any member holds a state of that name.
  void require_new(const Name& name) const;

  // Whether the scenario declares the state, though it does not fit the current ranks.
  bool is_misdeclared(const std::string& name) const { return declaration_errors_.contains(name); }
  bool exists(const std::string& name) const;

  // Returns the state of every holder. Throws if there is none, or if one is retired.
  RankStates states_named(const Name& name) const;

  // Like states_named(), but throws unless every member holds the state.
  RankStates on_all_members(const Name& name) const;

  // Returns the state as it was just before the latest restart at which it existed. Returns null if
  // there was no such restart, or if the state was retired then.
  const RankStates* before_restart(const std::string& name) const;

  Job& job(const Name& name);

  // Returns the one content for the trained value `name` (trained.h), creating it on first use.
  ContentPtr trained_content(const Shape& shape, uint64_t name);

  // Stores a state in new memory under `name`. It joins the alias group of `may_share_with` if that
  // is given, and otherwise gets a group of its own.
  void create(int rank, const std::string& name, State state,
              const State* may_share_with = nullptr);

  // Makes `name` a second name for the state `existing`.
  void alias(int rank, const std::string& name, const std::string& existing);

  // Changes a state in place. If its values change, the other states of its alias group are
  // retired. A retired state becomes defined again, unless it is only `partly` overwritten.
  void update(int rank, const std::string& name, State state, bool partly = false);

  void forget(int rank, const std::string& name) { states_[rank].erase(name); }

  // Drops all states and unfinished async saves, changes the topology, and declares the case's
  // states and jobs again. Checkpoints stay.
  void restart(const op::Restart& restart);

  Checkpoints checkpoints;

 private:
  Model(const Model&) = default;

  void declare_states();
  void allocate(State& state);

  const Case& case_;
  ModelSettings settings_;
  Topology topology_;
  History history_;
  std::vector<NamedStates> states_;  // Indexed by global rank.

  // The declared states that do not fit the current ranks, each with the error that says why.
  std::map<std::string, ScenarioError> declaration_errors_;

  std::set<std::string> ever_declared_;
  std::map<std::string, RankStates> before_restart_;
  std::map<std::string, Job> jobs_;
  std::map<uint64_t, ContentPtr> trained_contents_;
  std::string subject_ = "tested";
  int step_ = 0;
  std::optional<int> loaded_version_;
  uint64_t last_id_ = 0;  // The latest id given to an allocation or an alias group.
};

}  // namespace harness
