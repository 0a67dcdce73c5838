// Taking one rank through one case, and checking its states against the model after every step.
#pragma once

#include <list>

#include "checker/checker.h"
#include "warden/caller.h"

namespace harness {

// A warden makes one driver for each BeginCase request. The driver runs its own copy of the model,
// so that checking scales with the ranks. Methods throw what RankClient throws. Not thread-safe.
class CaseDriver {
 public:
  // Blocks until every warden has either called it or finished its step. Returns the bytes that all
  // of them passed in.
  using Barrier = std::function<std::vector<ReportedBytes>(std::vector<ReportedBytes>)>;

  // Advances the model past the steps that `begin` says were taken. `rank` must outlive the driver.
  CaseDriver(RunningRank& rank, Case scenario, const BeginCase& begin, Barrier barrier);

  // Builds the rank's states and jobs, and checks that it reports the states as they were sent.
  // Call it once, before `take_step`.
  void begin();

  // Runs the case's next step on the rank, and returns the judged outcome.
  Outcome take_step(const TakeStep& request);

  double timeout() const { return case_.timeout; }

 private:
  // What the rank should hold, assuming that the last load found a certain checkpoint version.
  // There is usually one hypothesis. A load of an interrupted checkpoint makes one for each version
  // that it may find, until the supervisor's next request says which version fits all ranks.
  struct CheckpointHypothesis {
    CheckpointHypothesis(Model model, int rank, const std::string& own_gpu)
        : model(std::move(model)), checker(this->model, rank, own_gpu) {}
    CheckpointHypothesis(const CheckpointHypothesis& other, int version)
        : model(other.model.fork()), checker(model, other.checker), version(version) {}

    Model model;
    Checker checker;

    // The step whose save the load is assumed to have found.
    int version = 0;

    Effect effect;  // The effect of the latest step.
    Outcome outcome;
  };

  const Model& model() const { return hypotheses_.front().model; }
  const State& held(const std::string& name) const {
    return *model().states_of(rank_number_).at(name);
  }
  void advance(const TakeStep& request);
  void start_report(const std::string& result);
  void prepare();
  std::string change_checkpoint(const Step& step, int64_t nth) const;
  void judge_refusal(const Report& report, Outcome& outcome);
  Outcome run_step(const Step& step, const TakeStep& request);
  Outcome omit_step();
  void judge_calls(const Step& step, const CallRecord& record,
                   CheckpointHypothesis& hypothesis) const;
  bool restore_destination(const Step& step);
  std::vector<ReportedBytes> learn_trained_values(const Report& report);
  void judge_states(const Step& step, Report report, CheckpointHypothesis& hypothesis) const;
  Outcome conclude(const TakeStep& request);

  RunningRank& rank_;
  RankClient& client_;
  int rank_number_;
  std::filesystem::path folder_;
  double setup_timeout_;
  Case case_;
  Barrier barrier_;
  Caller caller_;
  std::shared_ptr<TrainedValues> trained_ = std::make_shared<TrainedValues>();

  // Never empty. It is a list because each checker refers to the model beside it.
  std::list<CheckpointHypothesis> hypotheses_;

  // For a step that the subject may refuse: what the rank must still hold if it does.
  std::optional<CheckpointHypothesis> before_step_;
};

}  // namespace harness
