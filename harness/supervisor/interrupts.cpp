#include "supervisor/interrupts.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <thread>

#include "values/errors.h"

namespace harness {
namespace {

std::atomic<int> arrived = 0;

extern "C" void note_signal(int signal) {
  arrived = signal;
}

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = note_signal;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) {
    struct sigaction before{};
    ::sigaction(signal, &action, &before);
    // Under nohup, SIGHUP must stay ignored.
    if (signal == SIGHUP && before.sa_handler == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
  }
}

void check_interrupts() {
  if (arrived != 0) throw Interrupted(arrived);
}

// PR_SET_PDEATHSIG would not do, since it fires when the caller's thread ends.
void end_with_caller() {
  constexpr const char* kVariable = "SHARDPROOF_CALLER";
  const char* text = std::getenv(kVariable);
  if (text == nullptr) return;
  const auto caller = static_cast<pid_t>(std::strtol(text, nullptr, 10));
  ::unsetenv(kVariable);
  std::thread([caller] {
    while (::getppid() == caller) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    ::kill(::getpid(), SIGTERM);
  }).detach();
}

}  // namespace harness
