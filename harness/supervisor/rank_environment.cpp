#include "supervisor/rank_environment.h"

#include <cstdlib>

#include "protocol/constants.h"

namespace harness {

std::map<std::string, std::string> startup_variables(bool timed) {
  std::map<std::string, std::string> environment = {
      {"OMP_NUM_THREADS", "1"}};  // torchrun sets this too.
  // These settings slow a subject down, so timed ranks keep the allocator's defaults, as users do.
  if (!timed) {
    // Large blocks go back to the system when freed, so that each use of them raises resident
    // memory.
    environment["MALLOC_MMAP_THRESHOLD_"] = "1048576";
    // New memory is filled with the complement of this, so that unwritten bytes are poison and
    // cannot be right by luck.
    environment["MALLOC_PERTURB_"] = std::to_string(~kPoison & 0xFF);
  }
  std::erase_if(environment, [](const auto& entry) { return std::getenv(entry.first.c_str()); });
  return environment;
}

WardenGroup::Place simulated_place(int rank, int ranks, int hosts) {
  WardenGroup::Place place{.local_rank = rank, .hosts = hosts};
  for (;; ++place.host) {
    place.local_ranks = ranks / hosts + (place.host < ranks % hosts ? 1 : 0);
    if (place.local_rank < place.local_ranks) return place;
    place.local_rank -= place.local_ranks;
  }
}

std::map<std::string, std::string> torchrun_variables(int rank, int ranks,
                                                      const WardenGroup::Place& place,
                                                      const Address& master,
                                                      const std::string& run) {
  using std::to_string;
  return {{"RANK", to_string(rank)},
          {"WORLD_SIZE", to_string(ranks)},
          {"LOCAL_RANK", to_string(place.local_rank)},
          {"LOCAL_WORLD_SIZE", to_string(place.local_ranks)},
          {"GROUP_RANK", to_string(place.host)},
          {"GROUP_WORLD_SIZE", to_string(place.hosts)},
          {"ROLE_NAME", "default"},
          {"ROLE_RANK", to_string(rank)},
          {"ROLE_WORLD_SIZE", to_string(ranks)},
          {"MASTER_ADDR", master.host},
          {"MASTER_PORT", master.port},
          {"TORCHELASTIC_RUN_ID", run},
          {"TORCHELASTIC_RESTART_COUNT", "0"},
          {"TORCHELASTIC_MAX_RESTARTS", "0"},
          {"TORCHELASTIC_USE_AGENT_STORE", "False"}};  // No store listens on MASTER_PORT yet.
}

}  // namespace harness
