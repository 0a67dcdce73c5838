#include "warden/running_rank.h"

#include <fmt/format.h>

namespace harness {
namespace {

constexpr double kSecondsToStart = 120;

}  // namespace

RunningRank::RunningRank(StartRank start)
    : start_(std::move(start)),
      process_({.command = start_.command,
                .environment = start_.environment,
                .log = start_.log,
                .dies_with_parent = true,
                .prepare =
                    [this] {
                      if (start_.intercepts_files) {
                        file_calls_.install(FileCalls::Scope::all);
                      } else if (start_.intercepts_renames) {
                        file_calls_.install(FileCalls::Scope::renames);
                      }
                    }}),
      client_(process_.channel()),
      saboteur_(process_, connect_file_calls()) {}

const FileCalls* RunningRank::connect_file_calls() {
  if (!start_.intercepts_files && !start_.intercepts_renames) return nullptr;
  try {
    file_calls_.connect();
  } catch (const std::system_error& error) {
    if (!start_.intercepts_files) return nullptr;
    throw Skipped(fmt::format(
        "file-system faults and async saves need seccomp's user notifications (Linux 5.5): {}",
        error.what()));
  }
  return &file_calls_;
}

void RunningRank::greet(const std::string& interface, const RankClient::Share& share) {
  allow(kSecondsToStart, "starting");
  capabilities_ = client_.hello(start_, interface, [&](const std::string& own) {
    std::vector<std::string> all = share(own);
    allow(kSecondsToStart, "starting");  // The wait for the slowest rank is not this one's.
    return all;
  });
}

void RunningRank::allow(double seconds, const std::string& activity) {
  process_.channel().set_deadline(seconds_from_now(seconds));
  awaited_ = fmt::format("{} within {:g} s", activity, seconds);
}

}  // namespace harness
