#include "warden/running_rank.h"

#include <fmt/format.h>

namespace harness {
namespace {

constexpr double kSecondsToStart = 120;

}  // namespace

RunningRank::RunningRank(StartRank start, const std::optional<ForkedChild>& forked)
    : start_(std::move(start)),
      process_(start_rank_process(start_, forked)),
      client_(process().channel()),
      fault_injector_(process(), process_.file_calls.get()) {}

void RunningRank::handshake(const std::string& interface, const RankClient::Share& share) {
  set_deadline(kSecondsToStart, "starting");
  capabilities_ = client_.hello(start_, interface, [&](const std::string& own) {
    std::vector<std::string> all = share(own);
    // Restart the clock, since the wait for the slowest rank must not count against this one.
    set_deadline(kSecondsToStart, "starting");
    return all;
  });
}

void RunningRank::set_deadline(double seconds, const std::string& activity) {
  process().channel().set_deadline(seconds_from_now(seconds));
  awaited_ = fmt::format("{} within {:g} s", activity, seconds);
}

}  // namespace harness
