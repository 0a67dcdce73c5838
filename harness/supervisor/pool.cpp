#include "supervisor/pool.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "network/tcp.h"
#include "protocol/constants.h"
#include "supervisor/interrupts.h"
#include "supervisor/log_tail.h"

namespace harness {
namespace {

constexpr double kSecondsToStart = 300;  // Longer than a warden allows its rank.
constexpr double kSecondsOfGrace = 1;
constexpr int kMostIdleRanks = 16;

std::map<std::string, std::string> rank_environment(bool timed) {
  std::map<std::string, std::string> environment = {
      {"OMP_NUM_THREADS", "1"}};  // As torchrun sets it.
  // These slow a subject down, so timed ranks have the allocator that its users have.
  if (!timed) {
    // Large blocks go back to the system when freed, so that a peak shows each time.
    environment["MALLOC_MMAP_THRESHOLD_"] = "1048576";
    // New memory is filled with the complement of this, so that unwritten bytes are poison and
    // cannot be right by luck.
    environment["MALLOC_PERTURB_"] = std::to_string(~kPoison & 0xFF);
  }
  std::erase_if(environment, [](const auto& entry) { return std::getenv(entry.first.c_str()); });
  return environment;
}

// What torchrun tells each of its workers. Libraries such as Accelerate find their rank there.
std::map<std::string, std::string> torchrun_variables(int rank, int ranks, const Crew::Place& place,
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
          {"TORCHELASTIC_USE_AGENT_STORE", "False"}};  // Nothing listens on that port yet.
}

}  // namespace

Pool::Pool(PoolKind kind, Scratch& scratch)
    : kind_(std::move(kind)),
      scratch_(scratch),
      meeting_folder_(scratch.make_folder("pool")),
      log_marks_(kind_.ranks) {}

Pool::~Pool() {
  crew_.reset();
  scratch_.discard(meeting_folder_);
}

std::filesystem::path Pool::log_file(const std::string& of) const {
  return scratch_.log_folder() / fmt::format("{}-{}.log", meeting_folder_.filename().string(), of);
}

std::filesystem::path Pool::log_file(int rank) const {
  return log_file(fmt::format("rank-{}", rank));
}

Outcomes Pool::start(const Platform& platform) {
  crew_ = platform.launcher.command.empty()
              ? start_children(ranks(), [this](int rank) { return log_file(rank); })
              : launch(platform.launcher, ranks(), meeting_folder_, log_file("launcher"));
  const Address master{crew_->place(0).address, own_address(listen_on({"127.0.0.1"}).get()).port};
  for (int rank = 0; rank < ranks(); ++rank) {
    const Crew::Place place = crew_->place(rank);
    auto environment = torchrun_variables(rank, ranks(), place, master, scratch_.root().filename());
    environment.merge(rank_environment(kind_.timed));
    tell(rank,
         StartRank{.command = kind_.subject.command,
                   .environment = std::move(environment),
                   .subject = kind_.subject.name,
                   .is_reference = kind_.subject.is_reference,
                   .rank = rank,
                   .ranks = ranks(),
                   .meeting_folder = meeting_folder_,
                   .backend = platform.backend,
                   .device = platform.device,
                   .local_rank = place.local_rank,
                   .local_ranks = place.local_ranks,
                   .log = log_file(rank),
                   .intercepts_files = kind_.intercepts_files,
                   .intercepts_renames = !kind_.subject.is_reference && !kind_.timed},
         kSecondsToStart);
  }
  Outcomes outcomes = collect(kSecondsToStart, false);
  if (outcomes[0]) capabilities_ = outcomes[0]->capabilities;
  for (const auto& outcome : outcomes) {
    if (outcome && outcome->capabilities.gpu.shared) capabilities_.gpu.shared = true;
  }
  return outcomes;
}

void Pool::tell(int rank, const Request& request, double seconds) {
  Channel& channel = crew_->channel(rank);
  channel.set_deadline(seconds_from_now(seconds));
  try {
    send(channel, request);
  } catch (const ChannelClosed&) {
    return;  // `hear` finds the same, and says what it means.
  }
}

Outcome Pool::hear(int rank) {
  Channel& channel = crew_->channel(rank);
  if (has_gone_silent(channel.descriptor())) return crew_->loss(rank, true);
  try {
    return receive_outcome(channel);
  } catch (const ChannelClosed&) {
    return crew_->loss(rank, false);
  }
}

Outcomes Pool::ask(const Request& request, double seconds) {
  for (int rank = 0; rank < ranks(); ++rank) tell(rank, request, seconds);
  return collect(seconds, std::holds_alternative<TakeStep>(request));
}

void Pool::end_skipping_ranks(const Outcomes& outcomes) {
  has_all_ranks_ = false;
  for (int rank = 0; rank < ranks(); ++rank) {
    if (outcomes[rank] && outcomes[rank]->status == Outcome::Status::skip) {
      ::shutdown(crew_->channel(rank).descriptor(), SHUT_RDWR);
    }
  }
}

Outcomes Pool::collect(double seconds, bool is_step) {
  using Status = Outcome::Status;
  Outcomes outcomes(ranks());
  std::vector<pollfd> awaited(ranks());
  for (int rank = 0; rank < ranks(); ++rank) {
    awaited[rank] = {crew_->channel(rank).descriptor(), POLLIN, 0};
  }
  std::map<int, Outcome> at_gate;
  auto deadline = seconds_from_now(seconds);
  auto end_skippers_at = Clock::time_point::max();
  bool settled = false;
  for (size_t missing = awaited.size(); missing > 0;) {
    check_interrupts();
    if (at_gate.size() == missing) {
      PassGate pass{.shared = std::vector<std::string>(ranks())};
      for (const auto& [rank, own] : at_gate) {
        pass.glimpses.insert(pass.glimpses.end(), own.glimpses.begin(), own.glimpses.end());
        pass.shared[rank] = own.shared;
      }
      for (const auto& [rank, own] : std::exchange(at_gate, {})) tell(rank, pass, seconds);
    }
    if (Clock::now() >= end_skippers_at) end_skipping_ranks(outcomes);
    if (Clock::now() >= deadline) {
      if (settled) break;
      throw std::runtime_error(fmt::format("a warden did not answer within {:g} s", seconds));
    }
    if (::poll(awaited.data(), awaited.size(), 100) <= 0) continue;
    for (int rank = 0; rank < ranks(); ++rank) {
      if (awaited[rank].revents == 0) continue;
      Outcome outcome = hear(rank);
      at_gate.erase(rank);
      if (outcome.at_gate) {
        at_gate[rank] = std::move(outcome);
        continue;
      }
      awaited[rank].fd = -1;
      --missing;
      if (outcome.status == Status::skip && is_step) {
        end_skippers_at = std::min(end_skippers_at, seconds_from_now(kSecondsOfGrace));
      } else if (outcome.status == Status::crash && !has_all_ranks_) {
        outcome.lost_peer = true;  // NCCL's watchdog ends a rank whose peer is gone.
      } else if (!settled && (outcome.status == Status::skip || outcome.status >= Status::crash)) {
        settled = true;
        deadline = seconds_from_now(kSecondsOfGrace);
      }
      outcomes[rank] = std::move(outcome);
    }
  }
  return outcomes;
}

void Pool::set_link_patience(double seconds) {
  for (int rank = 0; rank < ranks(); ++rank) {
    harness::set_link_patience(crew_->channel(rank).descriptor(), seconds);
  }
}

void Pool::mark_logs() {
  for (int rank = 0; rank < ranks(); ++rank) log_marks_[rank] = log_size(log_file(rank));
}

std::vector<RankLog> Pool::logs() const {
  std::vector<RankLog> logs;
  for (int rank = 0; rank < ranks(); ++rank) {
    std::string tail = log_tail(log_file(rank), log_marks_[rank]);
    if (!tail.empty()) logs.push_back({rank, log_file(rank), std::move(tail)});
  }
  return logs;
}

std::unique_ptr<Pool> IdlePools::take(const PoolKind& kind) {
  const auto found = std::ranges::find(pools_, kind, &Pool::kind);
  if (found == pools_.end()) return nullptr;
  std::unique_ptr<Pool> pool = std::move(*found);
  pools_.erase(found);
  return pool;
}

void IdlePools::put(std::unique_ptr<Pool> pool) {
  pool->set_link_patience(kIdleLinkPatience);
  int room = kMostIdleRanks - pool->ranks();
  std::erase_if(pools_, [&](const auto& older) { return (room -= older->ranks()) < 0; });
  pools_.push_front(std::move(pool));
}

}  // namespace harness
