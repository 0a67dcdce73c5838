// Takes one rank through one case, and judges it after every step.
#pragma once

#include "checker/checker.h"
#include "process/child.h"
#include "warden/rank_client.h"

namespace harness {

// Methods throw what RankClient throws.
class CaseKeeper {
 public:
  CaseKeeper(Child& rank, const StartRank& start, const Capabilities& capabilities, Case scenario,
             const BeginCase& begin);

  // Builds the declared states, and checks that the rank reports them as they were sent.
  void begin();

  Outcome take_step();

  // What the rank is being waited for, and how long it may take, as in "gather within 30 s".
  const std::string& awaited() const { return awaited_; }

 private:
  void allow(double seconds, const std::string& activity);
  const State& held(const std::string& name) const {
    return *world_.holdings(start_.rank).at(name);
  }
  void start_report(const std::string& result);
  void edit(RankEffect::Edit edit, const std::string& name);
  Outcome make_calls(const Step& step, const Effect& effect);
  void judge(const Step& step, const Invocation& invocation, const std::optional<Raised>& raised,
             Outcome& outcome) const;

  Child& rank_;
  RankClient client_;
  const StartRank& start_;
  std::string scratch_folder_;
  double patience_;
  Case case_;
  World world_;
  Checker checker_;
  std::string awaited_;
};

}  // namespace harness
