#include "supervisor/interrupts.h"

#include <atomic>
#include <csignal>
#include <initializer_list>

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

}  // namespace harness
