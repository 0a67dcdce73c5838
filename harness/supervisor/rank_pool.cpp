#include "supervisor/rank_pool.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "network/tcp.h"
#include "supervisor/interrupts.h"
#include "supervisor/log_tail.h"
#include "supervisor/rank_environment.h"

namespace harness {
namespace {

// This is longer than a warden allows its rank, so that the warden can report a rank that is stuck.
constexpr double kSecondsToStart = 300;
// How long the other ranks get to answer after one has crashed or skipped.
constexpr double kSecondsOfGrace = 1;
constexpr int kMostIdleRanks = 16;

}  // namespace

RankPool::RankPool(PoolKind kind, Scratch& scratch)
    : kind_(std::move(kind)),
      scratch_(scratch),
      meeting_folder_(scratch.make_folder("pool")),
      log_marks_(kind_.ranks) {}

RankPool::~RankPool() {
  wardens_.reset();
  scratch_.discard(meeting_folder_);
}

std::filesystem::path RankPool::log_file(const std::string& of) const {
  return scratch_.log_folder() / fmt::format("{}-{}.log", meeting_folder_.filename().string(), of);
}

std::filesystem::path RankPool::log_file(int rank) const {
  return log_file(fmt::format("rank-{}", rank));
}

std::unique_ptr<WardenGroup> RankPool::start_wardens(const Launcher& launcher,
                                                     ForkServers& servers) {
  if (!launcher.command.empty())
    return launch(launcher, ranks(), meeting_folder_, log_file("launcher"));
  const LogFileOfRank log = [this](int rank) { return log_file(rank); };
  if (kind_.first_server) {
    std::vector<ForkServer*> by_rank(ranks());
    for (int rank = 0; rank < ranks(); ++rank) {
      const int turn = kind_.subject.has_random_hash_seed ? *kind_.first_server + rank : 0;
      by_rank[rank] = &servers.get(kind_.subject.fork_server, turn);
    }
    if (auto forked = fork_wardens(by_rank, log)) return forked;
  }
  return start_children(ranks(), log);
}

// One machine can stand for several hosts. But ranks that are told that they share a host may use
// its memory and its disks together, so they must really share one.
std::optional<std::string> RankPool::why_hosts_do_not_fit() const {
  for (int rank = 1; rank < ranks() && kind_.hosts > 0; ++rank) {
    if (simulated_place(rank, ranks(), kind_.hosts).local_rank > 0 &&
        wardens_->place(rank).host != wardens_->place(rank - 1).host) {
      return fmt::format("hosts = {} puts ranks {} and {} on one host, and the launcher does not",
                         kind_.hosts, rank - 1, rank);
    }
  }
  return std::nullopt;
}

Outcomes RankPool::start(const Platform& platform, ForkServers& servers) {
  wardens_ = start_wardens(platform.launcher, servers);
  if (const auto reason = why_hosts_do_not_fit()) {
    return Outcomes(ranks(), Outcome{Outcome::Status::skip, *reason});
  }
  const Address master{wardens_->place(0).address,
                       own_address(listen_on({"127.0.0.1"}).get()).port};
  for (int rank = 0; rank < ranks(); ++rank) {
    const WardenGroup::Place real = wardens_->place(rank);
    const WardenGroup::Place place =
        kind_.hosts > 0 ? simulated_place(rank, ranks(), kind_.hosts) : real;
    // In a run on GPUs a rank's own GPU is number LOCAL_RANK, as a subject assumes. The ranks find
    // out there which of them share one. In other runs they can only tell from their real places.
    const WardenGroup::Place& for_gpu = platform.device == "cuda" ? place : real;
    auto environment = torchrun_variables(rank, ranks(), place, master, scratch_.root().filename());
    environment.merge(startup_variables(kind_.timed));
    send_to(rank,
            StartRank{.command = kind_.subject.command,
                      .environment = std::move(environment),
                      .subject = kind_.subject.name,
                      .is_reference = kind_.subject.is_reference,
                      .rank = rank,
                      .ranks = ranks(),
                      .meeting_folder = meeting_folder_,
                      .backend = platform.backend,
                      .device = platform.device,
                      .local_rank = for_gpu.local_rank,
                      .local_ranks = for_gpu.local_ranks,
                      .log = log_file(rank),
                      .intercepts_files = kind_.intercepts_files,
                      .intercepts_renames = !kind_.subject.is_reference && !kind_.timed},
            kSecondsToStart);
  }
  return collect(kSecondsToStart, false);
}

// The pool has rank 0's capabilities, except that it shares a GPU if any of its ranks does.
void RankPool::note_ready(int rank, const RankReady& ready) {
  const bool shares_gpu = capabilities_.gpu.shared || ready.capabilities.gpu.shared;
  if (rank == 0) capabilities_ = ready.capabilities;
  capabilities_.gpu.shared = shares_gpu;
}

void RankPool::send_to(int rank, const Request& request, double seconds) {
  Channel& channel = wardens_->channel(rank);
  channel.set_deadline(seconds_from_now(seconds));
  try {
    send(channel, request);
  } catch (const ChannelClosed&) {
    // `receive_from` will also find the channel closed, and reports the loss.
    return;
  }
}

Reply RankPool::receive_from(int rank) {
  Channel& channel = wardens_->channel(rank);
  if (has_gone_silent(channel.descriptor())) return wardens_->loss(rank, true);
  try {
    return receive_reply(channel);
  } catch (const ChannelClosed&) {
    return wardens_->loss(rank, false);
  }
}

Outcomes RankPool::ask(const Request& request, double seconds) {
  for (int rank = 0; rank < ranks(); ++rank) send_to(rank, request, seconds);
  return collect(seconds, std::holds_alternative<TakeStep>(request));
}

// Closing a warden's socket makes it kill its rank, so that peers stop waiting for that rank.
void RankPool::end_skipping_ranks(const Outcomes& outcomes) {
  has_all_ranks_ = false;
  for (int rank = 0; rank < ranks(); ++rank) {
    if (outcomes[rank] && outcomes[rank]->status == Outcome::Status::skip) {
      ::shutdown(wardens_->channel(rank).descriptor(), SHUT_WR);
    }
  }
}

// Waits for every warden's reply. Releases a barrier once all wardens that have yet to reply are at
// it.
Outcomes RankPool::collect(double seconds, bool is_step) {
  using Status = Outcome::Status;
  Outcomes outcomes(ranks());
  std::vector<pollfd> awaited(ranks());
  for (int rank = 0; rank < ranks(); ++rank) {
    awaited[rank] = {wardens_->channel(rank).descriptor(), POLLIN, 0};
  }
  std::map<int, AtBarrier> at_barrier;
  auto deadline = seconds_from_now(seconds);
  auto end_skippers_at = Clock::time_point::max();
  bool settled = false;
  for (size_t missing = awaited.size(); missing > 0;) {
    check_interrupts();
    if (at_barrier.size() == missing) {
      PassBarrier pass{.shared = std::vector<std::string>(ranks())};
      for (const auto& [rank, own] : at_barrier) {
        pass.trained_bytes.insert(pass.trained_bytes.end(), own.trained_bytes.begin(),
                                  own.trained_bytes.end());
        pass.shared[rank] = own.shared;
      }
      for (const auto& [rank, own] : std::exchange(at_barrier, {})) send_to(rank, pass, seconds);
    }
    if (Clock::now() >= end_skippers_at) end_skipping_ranks(outcomes);
    if (Clock::now() >= deadline) {
      if (settled) break;
      throw std::runtime_error(fmt::format("a warden did not answer within {:g} s", seconds));
    }
    if (::poll(awaited.data(), awaited.size(), 100) <= 0) continue;
    for (int rank = 0; rank < ranks(); ++rank) {
      if (awaited[rank].revents == 0) continue;
      Reply reply = receive_from(rank);
      at_barrier.erase(rank);
      if (auto* arrival = std::get_if<AtBarrier>(&reply)) {
        at_barrier[rank] = std::move(*arrival);
        continue;
      }
      if (const auto* ready = std::get_if<RankReady>(&reply)) {
        note_ready(rank, *ready);
        reply = Outcome();
      }
      auto& outcome = std::get<Outcome>(reply);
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

void RankPool::set_silence_timeout(double seconds) {
  for (int rank = 0; rank < ranks(); ++rank) {
    harness::set_silence_timeout(wardens_->channel(rank).descriptor(), seconds);
  }
}

void RankPool::mark_logs() {
  for (int rank = 0; rank < ranks(); ++rank) log_marks_[rank] = log_size(log_file(rank));
}

std::vector<RankLog> RankPool::logs() const {
  std::vector<RankLog> logs;
  for (int rank = 0; rank < ranks(); ++rank) {
    std::string tail = log_tail(log_file(rank), log_marks_[rank]);
    if (!tail.empty()) logs.push_back({rank, log_file(rank), std::move(tail)});
  }
  return logs;
}

std::unique_ptr<RankPool> IdlePools::take(const PoolKind& kind) {
  const auto found = std::ranges::find(pools_, kind, &RankPool::kind);
  if (found == pools_.end()) return nullptr;
  std::unique_ptr<RankPool> pool = std::move(*found);
  pools_.erase(found);
  return pool;
}

void IdlePools::put(std::unique_ptr<RankPool> pool) {
  pool->set_silence_timeout(kIdleSilenceTimeout);
  int room = kMostIdleRanks - pool->ranks();
  std::erase_if(pools_, [&](const auto& older) { return (room -= older->ranks()) < 0; });
  pools_.push_front(std::move(pool));
}

}  // namespace harness
