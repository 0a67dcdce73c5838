#include "supervisor/pool.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <fstream>

#include "protocol/constants.h"
#include "supervisor/installation.h"
#include "supervisor/interrupts.h"

namespace harness {
namespace {

constexpr double kSecondsToStart = 180;  // Longer than a warden allows its rank.
constexpr double kSecondsOfGrace = 1;
constexpr double kSecondsToStop = 5;
constexpr int kMostIdleRanks = 16;
constexpr uintmax_t kLogTailBytes = 4000;

std::map<std::string, std::string> rank_environment() {
  std::map<std::string, std::string> environment = {
      // glibc then fills new memory with the complement of this, so that unwritten bytes are poison
      // and cannot be right by luck.
      {"MALLOC_PERTURB_", std::to_string(~kPoison & 0xFF)},
      // Large blocks go back to the system when freed, so that a peak shows each time.
      {"MALLOC_MMAP_THRESHOLD_", "1048576"},
      // Ranks share the cores.
      {"OMP_NUM_THREADS", "1"},
  };
  std::erase_if(environment, [](const auto& entry) { return std::getenv(entry.first.c_str()); });
  return environment;
}

uintmax_t size_of(const std::filesystem::path& file) {
  std::error_code missing;
  const uintmax_t size = std::filesystem::file_size(file, missing);
  return missing ? 0 : size;
}

}  // namespace

Pool::Pool(SubjectProgram subject, int ranks, Scratch& scratch)
    : subject_(std::move(subject)),
      scratch_(scratch),
      meeting_folder_(scratch.make_folder("pool")),
      log_marks_(ranks) {
  for (int rank = 0; rank < ranks; ++rank) {
    wardens_.push_back(
        std::make_unique<Child>(ChildOptions{{own_binary(), "warden"}, {}, log_file(rank)}));
  }
}

Pool::~Pool() {
  for (const auto& warden : wardens_) ::shutdown(warden->channel().descriptor(), SHUT_RDWR);
  for (const auto& warden : wardens_) warden->wait(kSecondsToStop);
  wardens_.clear();
  scratch_.discard(meeting_folder_);
}

std::filesystem::path Pool::log_file(int rank) const {
  return scratch_.log_folder() /
         fmt::format("{}-rank-{}.log", meeting_folder_.filename().string(), rank);
}

Pool::Outcomes Pool::start(const Platform& platform) {
  for (int rank = 0; rank < ranks(); ++rank) {
    send(wardens_[rank]->channel(),
         StartRank{subject_.command, rank_environment(), subject_.name, subject_.is_reference, rank,
                   ranks(), meeting_folder_, platform.backend, platform.device});
  }
  Outcomes outcomes = collect(kSecondsToStart);
  if (outcomes[0]) capabilities_ = outcomes[0]->capabilities;
  return outcomes;
}

Pool::Outcomes Pool::ask(const Request& request, double seconds) {
  for (const auto& warden : wardens_) {
    warden->channel().set_deadline(seconds_from_now(seconds));
    try {
      send(warden->channel(), request);
    } catch (const ChannelClosed&) {
      break;  // `collect` says which warden it was, and how it ended.
    }
  }
  return collect(seconds);
}

Pool::Outcomes Pool::collect(double seconds) {
  Outcomes outcomes(wardens_.size());
  std::vector<pollfd> awaited;
  awaited.reserve(wardens_.size());
  for (const auto& warden : wardens_)
    awaited.push_back({warden->channel().descriptor(), POLLIN, 0});
  auto deadline = seconds_from_now(seconds);
  bool settled = false;
  for (size_t missing = awaited.size(); missing > 0;) {
    check_interrupts();
    if (Clock::now() >= deadline) {
      if (settled) break;
      throw std::runtime_error(fmt::format("a warden did not answer within {:g} s", seconds));
    }
    if (::poll(awaited.data(), awaited.size(), 100) <= 0) continue;
    for (size_t rank = 0; rank < awaited.size(); ++rank) {
      if (awaited[rank].revents == 0) continue;
      try {
        outcomes[rank] = receive_outcome(wardens_[rank]->channel());
      } catch (const ChannelClosed&) {
        throw std::runtime_error(
            fmt::format("the warden of rank {} {}", rank,
                        wardens_[rank]->wait(1).value_or("closed its socket")));
      }
      awaited[rank].fd = -1;
      --missing;
      if (!settled && outcomes[rank]->status >= Outcome::Status::skip) {
        settled = true;
        deadline = seconds_from_now(kSecondsOfGrace);
      }
    }
  }
  return outcomes;
}

void Pool::mark_logs() {
  for (int rank = 0; rank < ranks(); ++rank) log_marks_[rank] = size_of(log_file(rank));
}

std::vector<RankLog> Pool::logs() const {
  std::vector<RankLog> logs;
  for (int rank = 0; rank < ranks(); ++rank) {
    const uintmax_t size = size_of(log_file(rank));
    if (size <= log_marks_[rank]) continue;
    std::string tail(std::min(size - log_marks_[rank], kLogTailBytes), '\0');
    std::ifstream file(log_file(rank), std::ios::binary);
    file.seekg(static_cast<std::streamoff>(size - tail.size())).read(tail.data(), std::ssize(tail));
    if (tail.size() < size - log_marks_[rank]) tail.replace(0, tail.find('\n') + 1, "...\n");
    logs.push_back({rank, log_file(rank), std::move(tail)});
  }
  return logs;
}

std::unique_ptr<Pool> IdlePools::take(const SubjectProgram& subject, int ranks) {
  const auto found = std::ranges::find_if(pools_, [&](const auto& pool) {
    return pool->subject() == subject && pool->ranks() == ranks;
  });
  if (found == pools_.end()) return nullptr;
  std::unique_ptr<Pool> pool = std::move(*found);
  pools_.erase(found);
  return pool;
}

void IdlePools::put(std::unique_ptr<Pool> pool) {
  int room = kMostIdleRanks - pool->ranks();
  std::erase_if(pools_, [&](const auto& older) { return (room -= older->ranks()) < 0; });
  pools_.push_front(std::move(pool));
}

}  // namespace harness
