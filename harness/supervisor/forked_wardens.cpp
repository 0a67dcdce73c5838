#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include "supervisor/warden_group.h"

namespace harness {
namespace {

constexpr int kMillisecondsToStop = 5000;

// These wardens are children of the fork servers, so only their sockets show that they are gone.
class ForkedWardens : public WardenGroup {
 public:
  ~ForkedWardens() override {
    for (const Channel& warden : wardens_) ::shutdown(warden.descriptor(), SHUT_WR);
    for (const Channel& warden : wardens_) {
      pollfd hang_up{warden.descriptor(), POLLRDHUP, 0};
      TEMP_FAILURE_RETRY(::poll(&hang_up, 1, kMillisecondsToStop));
    }
  }

  void add(Channel warden) { wardens_.push_back(std::move(warden)); }

  Channel& channel(int rank) override { return wardens_[rank]; }
  Place place(int rank) const override { return {rank, static_cast<int>(wardens_.size())}; }

  Outcome loss(int rank, bool /*went_silent*/) override {
    throw std::runtime_error(fmt::format("the warden of rank {} closed its socket", rank));
  }

 private:
  std::vector<Channel> wardens_;
};

}  // namespace

std::unique_ptr<WardenGroup> fork_wardens(const std::vector<ForkServer*>& servers,
                                          const LogFileOfRank& log_file) {
  auto group = std::make_unique<ForkedWardens>();
  for (int rank = 0; rank < std::ssize(servers); ++rank) {
    std::optional<Channel> warden = servers[rank]->fork_warden(log_file(rank));
    if (!warden) return nullptr;
    group->add(std::move(*warden));
  }
  return group;
}

}  // namespace harness
