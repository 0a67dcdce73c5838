// Takes one rank through one case, and judges it after every step.
#pragma once

#include <list>

#include "checker/checker.h"
#include "warden/caller.h"

namespace harness {

// Methods throw what RankClient throws.
class CaseKeeper {
 public:
  // Returns once every warden has called it or finished its step, with what all have passed.
  using Gate = std::function<std::vector<Glimpse>(std::vector<Glimpse>)>;

  CaseKeeper(RunningRank& rank, Case scenario, const BeginCase& begin, Gate gate);

  // Builds the declared states, and checks that the rank reports them as they were sent.
  void begin();

  Outcome take_step(const TakeStep& request);

  double timeout() const { return case_.timeout; }

 private:
  // What the rank should hold. After a load of an interrupted checkpoint there is one for each
  // version that fits this rank, until the supervisor says which fits all.
  struct Belief {
    Belief(World world, int rank, const std::string& own_gpu)
        : world(std::move(world)), checker(this->world, rank, own_gpu) {}
    Belief(const Belief& other, int version)
        : world(other.world.fork()), checker(world, other.checker), version(version) {}

    World world;
    Checker checker;
    int version = 0;
    Effect effect;  // Of the last step.
    Outcome outcome;
  };

  const World& world() const { return beliefs_.front().world; }
  const State& held(const std::string& name) const { return *world().holdings(number_).at(name); }
  void advance(const TakeStep& request);
  void start_report(const std::string& result);
  void prepare();
  std::string change_checkpoint(const Step& step, int64_t nth) const;
  void judge_refusal(const Report& report, Outcome& outcome);
  Outcome run_step(const Step& step, const TakeStep& request);
  Outcome omit_step();
  void judge_calls(const Step& step, const CallRecord& record, Belief& belief) const;
  bool restore_destination(const Step& step);
  std::vector<Glimpse> learn_trained_values(const Report& report);
  void judge_states(const Step& step, Report report, Belief& belief) const;
  Outcome conclude(const TakeStep& request);

  RunningRank& rank_;
  RankClient& client_;
  int number_;
  std::filesystem::path folder_;
  double patience_;
  Case case_;
  Gate gate_;
  Caller caller_;
  std::shared_ptr<TrainedValues> trained_ = std::make_shared<TrainedValues>();
  std::list<Belief> beliefs_;
  std::optional<Belief> before_step_;  // What must still hold if the subject refuses, as it may.
};

}  // namespace harness
