#include <fmt/format.h>
#include <sys/socket.h>

#include "process/child.h"
#include "supervisor/installation.h"
#include "supervisor/warden_group.h"

namespace harness {
namespace {

constexpr double kSecondsToStop = 5;

// Wardens that are children of this process. Each ends its rank and exits when its socket closes.
class ChildWardens : public WardenGroup {
 public:
  ChildWardens(int ranks, const LogFileOfRank& log_file) {
    for (int rank = 0; rank < ranks; ++rank) {
      wardens_.push_back(
          std::make_unique<Child>(ChildOptions{{own_binary(), "warden"}, {}, log_file(rank)}));
    }
  }

  ~ChildWardens() override {
    for (const auto& warden : wardens_) ::shutdown(warden->channel().descriptor(), SHUT_RDWR);
    for (const auto& warden : wardens_) warden->wait(kSecondsToStop);
  }

  Channel& channel(int rank) override { return wardens_[rank]->channel(); }
  Place place(int rank) const override { return {rank, static_cast<int>(wardens_.size())}; }

  Outcome loss(int rank, bool /*went_silent*/) override {
    throw std::runtime_error(fmt::format("the warden of rank {} {}", rank,
                                         wardens_[rank]->wait(1).value_or("closed its socket")));
  }

 private:
  std::vector<std::unique_ptr<Child>> wardens_;
};

}  // namespace

std::unique_ptr<WardenGroup> start_children(int ranks, const LogFileOfRank& log_file) {
  return std::make_unique<ChildWardens>(ranks, log_file);
}

}  // namespace harness
