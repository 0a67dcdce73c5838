#include "warden/stacks.h"

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

namespace harness {
namespace {

constexpr double kSecondsToAnswer = 5;
constexpr std::chrono::milliseconds kPause(100);

std::string contents(const std::string& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

bool is_stopped(pid_t pid) {
  return contents("/proc/" + std::to_string(pid) + "/status").find("State:\tT") !=
         std::string::npos;
}

}  // namespace

int stack_signal() {
  return SIGRTMIN + 7;
}

std::string stack_file(const StartRank& start) {
  return start.meeting_folder + "/stacks-" + std::to_string(start.rank);
}

std::string fetch_stacks(pid_t rank, const StartRank& start) {
  if (is_stopped(rank)) return "none: the process has been stopped by a signal";
  ::kill(rank, stack_signal());
  std::string text;
  for (const auto deadline = seconds_from_now(kSecondsToAnswer); Clock::now() < deadline;) {
    std::this_thread::sleep_for(kPause);
    const std::string before = std::exchange(text, contents(stack_file(start)));
    if (!text.empty() && text == before) break;
  }
  return text.empty() ? "none: the process does not answer signals" : text;
}

}  // namespace harness
