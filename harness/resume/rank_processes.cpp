#include "resume/rank_processes.h"

#include <fmt/format.h>

#include <fstream>

#include "faults/file_calls.h"
#include "faults/process_activity.h"

namespace harness::resume {
namespace {

std::optional<int> rank_in_environment(pid_t process) {
  std::ifstream variables(fmt::format("/proc/{}/environ", process));
  for (std::string variable; std::getline(variables, variable, '\0');) {
    for (const std::string_view name : {"RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK="}) {
      if (variable.starts_with(name)) return std::strtol(&variable[name.size()], nullptr, 10);
    }
  }
  return std::nullopt;
}

}  // namespace

void RankProcesses::note_report(pid_t thread, int rank) {
  const pid_t process = origin_of(thread).process;
  if (reporters_.try_emplace(process, Reporter{rank, thread}).second) origins_.clear();
  processes_[rank] = process;
}

ChangeOrigin RankProcesses::origin_of(pid_t thread) {
  const auto [known, is_new] = origins_.try_emplace(thread);
  ChangeOrigin& origin = known->second;
  if (is_new) {
    origin.process = process_of(thread);
    pid_t ancestor = origin.process;
    while (ancestor > 1 && !reporters_.contains(ancestor)) ancestor = parent_of(ancestor);
    if (ancestor > 1) {
      origin.rank = reporters_[ancestor].rank;
      origin.is_background = thread != reporters_[ancestor].thread;
    } else if (const auto rank = rank_in_environment(origin.process)) {
      origin.rank = *rank;
      processes_.try_emplace(*rank, origin.process);
    }
  }
  origin.step =
      steps_.by_rank.contains(origin.rank) ? steps_.taken_by(origin.rank) : steps_.fewest_taken();
  return origin;
}

void RankProcesses::correct(std::vector<Change>& changes) const {
  for (Change& change : changes) {
    const auto reporter = reporters_.find(change.origin.process);
    if (reporter != reporters_.end()) change.origin.rank = reporter->second.rank;
  }
}

}  // namespace harness::resume
